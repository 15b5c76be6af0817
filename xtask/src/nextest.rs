//! Getting cargo-nextest, and the archive in which the lanes travel to a machine with no compiler.

use anyhow::{Context, Result};
use ggml_fat_lanes::build_folder;
use ggml_fat_support::{Run, files, root, tools};
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::PathBuf;
use xshell::{Cmd, Shell, cmd};

/// The version to install. `.config/nextest.toml` accepts it, and any later one.
const VERSION: &str = "0.9.132";
const PROGRAM: &str = "cargo-nextest";

/// This machine's nextest if that is new enough, or else conda-forge's, or else one that is compiled now.
pub fn program(sh: &Shell) -> Result<PathBuf> {
    let is_new_enough = |program: &PathBuf| cmd!(sh, "{program} nextest show-config version").passes().is_ok();
    if let Some(installed) = which::which(PROGRAM).ok().filter(is_new_enough) {
        return Ok(installed);
    }
    let compile =
        |prefix: &std::path::Path| Ok(cmd!(sh, "cargo install --locked {PROGRAM}@{VERSION} --root {prefix}").run()?);
    let prefix = tools::conda("nextest", &[&format!("{PROGRAM}={VERSION}")])
        .or_else(|_| tools::once("nextest-compiled", &[PROGRAM, VERSION], compile))?;
    Ok(prefix.join("bin").join(PROGRAM))
}

/// Puts nextest and the compiled lanes in the build's folder, and returns the lanes' names.
pub fn archive_lanes(sh: &Shell) -> Result<Vec<String>> {
    let (nextest, tools) = (program(sh)?, build_folder().join("tools"));
    files::copy(&nextest, tools.join(PROGRAM))?;
    // With `--workspace`, the dependencies have the features that `cargo test --workspace` has compiled them with.
    cmd!(sh, "{nextest} nextest archive --workspace --test lanes --test hosts --archive-file {tools}/lanes.tar.zst")
        .quiet()
        .run()?;
    Ok(list_lanes(on_archive(sh, "list"))?.into_keys().collect())
}

/// A nextest command on the archived lanes.
pub fn on_archive<'a>(sh: &'a Shell, command: &str) -> Cmd<'a> {
    let (tools, root) = (build_folder().join("tools"), root());
    cmd!(sh, "{tools}/{PROGRAM} nextest {command} --profile lanes --archive-file {tools}/lanes.tar.zst")
        .arg("--workspace-remap")
        .arg(root)
        .quiet()
}

/// The lanes that a `list` command selects, and whether this machine skips each.
pub fn list_lanes(list: Cmd) -> Result<BTreeMap<String, bool>> {
    let listing = list.args(["--run-ignored=all", "--message-format=json"]).passes()?.stdout;
    let listing: Value = serde_json::from_str(&listing)?;
    let suites = listing["rust-suites"].as_object().context("nextest listed no suites")?.values();
    let tests = suites.filter_map(|suite| suite["testcases"].as_object()).flatten();
    let chosen = tests.filter(|(_, test)| test["filter-match"]["status"] == "matches");
    Ok(chosen.map(|(name, test)| (name.clone(), test["ignored"] == true)).collect())
}
