//! Running the lanes on the recorded build. Nothing here may need a compiler.

use crate::nextest;
use crate::results::{self, Results, Verdict};
use anyhow::{Context, Result, ensure};
use ggml_fat_lanes::{Record, build_folder};
use ggml_fat_support::{Run, debian, files, work};
use std::collections::BTreeMap;
use std::path::Path;
use xshell::{Cmd, Shell, cmd};

/// What the lanes use from Debian.
const TOOLS: &[&str] = &[
    "curl",
    "qemu-x86_64:qemu-user",
    "xorriso",
    "python3",
    "pip3:python3-pip",
    "update-ca-certificates:ca-certificates",
];

#[derive(clap::Parser)]
pub struct Options {
    /// Only these lanes. The start of a name, such as `bochs` or `quick`, stands for all that have it
    lanes: Vec<String>,
    /// Only every Nth lane, starting with the Ith
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,
    /// Name the lanes, and run none
    #[arg(long)]
    list: bool,
    /// The time that one lane may take
    #[arg(long, value_name = "SECONDS", default_value_t = 600.0)]
    timeout: f64,
}

impl Default for Options {
    fn default() -> Self {
        clap::Parser::parse_from(["execute"])
    }
}

impl Options {
    fn select<'a>(&self, command: Cmd<'a>) -> Cmd<'a> {
        let command = command.args(self.lanes.iter().map(|start| format!("--filterset=test(#{start}*)")));
        command.args(self.shard.as_ref().map(|shard| format!("--partition=slice:{shard}")))
    }
}

/// Gets all that the lanes download, so that it can be done while the compiler works.
pub fn fetch() -> Result<()> {
    debian::need(TOOLS)?;
    let bochs = ggml_fat_lanes::fetch_bochs();
    ggml_fat_hosts::prepare_quick().and(bochs).map(drop)
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let record = Record::verified().context("every lane fails")?;
    // A workflow's artifacts lose their modes.
    for folder in ["runtime", "tools"] {
        files::list(build_folder().join(folder))?.iter().try_for_each(files::make_executable)?;
    }
    for name in &options.lanes {
        let is_known = record.lanes.iter().any(|lane| lane.starts_with(name));
        ensure!(is_known, "there is no lane named {name}; `execute --list` names them");
    }
    let listed = nextest::list_lanes(options.select(nextest::on_archive(sh, "list")))?;
    if options.list {
        for lane in listed.keys() {
            println!("{lane}");
        }
        return Ok(());
    }
    if let Err(cause) = debian::need(TOOLS) {
        eprintln!("Some lanes will not run: {cause:#}");
    }

    let run = files::fresh_folder(work().join("run"))?;
    let _path = sh.push_env("PATH", hide_compilers(sh, &run.join("bin"))?);
    let package = install(sh, &run).context("the zip could not be installed")?;
    let (report, settings) = (results::next_report(&record)?, run.join("nextest.toml"));
    let (path, period) = (serde_json::to_string(&report)?, (options.timeout * 1000.0).ceil());
    let timeout = format!("slow-timeout = {{ period = '{period}ms', terminate-after = 1 }}");
    sh.write_file(&settings, format!("[profile.lanes]\n{timeout}\njunit.path = {path}\n"))?;

    let lanes = options.select(nextest::on_archive(sh, "run"));
    let lanes = lanes.arg(format!("--tool-config-file=xtask:{}", settings.display()));
    // A lane that cannot run is a failure to nextest, so it is the report that decides.
    let ended = lanes.env("GGML_FAT_UNDER_TEST", package).env_remove("GGML_FAT_PREBUILT").env_remove("CARGO").run();
    let (mut results, skips) = (Results::default(), report.with_extension("skipped.xml"));
    results.add_report(&report).map_err(|cause| ended.err().map_or(cause, Into::into))?;
    results::report_skipped(listed.iter().filter(|(_, is_skipped)| **is_skipped).map(|(lane, _)| lane), &skips)?;
    results.add_report(&skips)?;
    conclude(&results)
}

fn conclude(results: &Results) -> Result<()> {
    let mut counts = BTreeMap::new();
    results.verdicts().for_each(|verdict| *counts.entry(verdict).or_insert(0) += 1);
    let parts: Vec<_> = counts.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
    println!("lanes: {}", parts.join(", "));
    ensure!(!counts.contains_key(&Verdict::Failed), "a lane failed");
    ensure!(results.verdicts().any(Verdict::is_good), "no lane ran");
    Ok(())
}

/// A lane that reached for a compiler would test other bytes than the ones that ship. Returns the new `PATH`.
fn hide_compilers(sh: &Shell, folder: &Path) -> Result<String> {
    for compiler in ["cargo", "rustc", "cc", "gcc", "c++", "g++", "clang"] {
        let script = format!("#!/bin/sh\necho 'execute has no compiler, but {compiler} was called' >&2\nexit 1\n");
        sh.write_file(folder.join(compiler), script)?;
        files::make_executable(folder.join(compiler))?;
    }
    Ok(format!("{}:{}", folder.display(), sh.var("PATH")?))
}

/// Installs the zip as a user would, with the program that is published beside it. Returns the package's folder.
fn install(sh: &Shell, run: &Path) -> Result<String> {
    let zip = files::find(build_folder().join("dist"), "", ".zip")?;
    let (program, listed) = (zip.with_extension(""), sh.read_file(zip.with_extension("zip.sha256"))?);
    let hash = listed.split(' ').next().unwrap_or_default();
    files::make_executable(&program)?;
    Ok(cmd!(sh, "{program} install {zip} --sha256 {hash} --cache {run}/cache").passes()?.stdout.trim_end().into())
}
