//! Building from the published crates, where there is no workspace.
//!
//! Cargo cannot give a dependency flags and a profile of its own, so the libraries are built as the dependencies of an
//! empty package. This crate's manifest names them for no platform: that puts them in an app's lock file and vendor
//! folder, and never in its build.

use crate::cargo::Cargo;
use crate::{Error, stage};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;

/// The workspace's own release profile, which publishing leaves behind.
const PROFILE: &str = "[profile.release]\nstrip = \"debuginfo\"\n";

/// The start of a command that builds the packages, once all that they need has been fetched.
pub(crate) fn build_command(
    cargo: &Cargo,
    vendor: Option<&Path>,
    wanted: &[(String, String)],
) -> Result<Command, Error> {
    let mut text =
        format!("[package]\nname = \"variants\"\nedition = \"2024\"\n[workspace]\n{PROFILE}[dependencies]\n");
    for package in wanted.iter().map(|(package, _)| package).collect::<BTreeSet<_>>() {
        writeln!(text, "{package} = \"={}\"", env!("CARGO_PKG_VERSION")).expect("text is written to memory");
    }
    let folder = cargo.target_dir()?.join(format!("package-{}", crate::key(&text)));
    stage::write(b"", &folder.join("src"), "lib.rs", 0o644)?;
    let manifest = stage::write(text.as_bytes(), &folder, "Cargo.toml", 0o644)?;

    let command = |subcommand| {
        // The app's configuration may name a mirror. It also names the vendor folder, for sources that we do not know,
        // and Cargo takes no folder under two names.
        let mut command =
            cargo.command(subcommand, vendor.and_then(|path| path.ancestors().last()).unwrap_or(".".as_ref()));
        command.arg("--manifest-path").arg(&manifest);
        if let Some(vendor) = vendor {
            let folder = vendor.display().to_string().replace('\\', "\\\\").replace('"', "\\\"");
            command.args(["--config", "source.crates-io.replace-with='vendored-sources'", "--config"]);
            command.arg(format!("source.vendored-sources.directory=\"{folder}\""));
        }
        command
    };
    let fetch = |flags: &[&str]| {
        let mut command = command("fetch");
        command.args(["--target", cargo.target.triple]).args(flags);
        cargo.run(command)
    };
    // A build script is not told of `--offline`, so the network is used only for what is missing. The lock file may
    // name what has since been cleaned out of Cargo's home, or replaced in the vendor folder.
    std::fs::remove_file(folder.join("Cargo.lock")).ok();
    fetch(&["--offline"]).or_else(|_| fetch(&[]))?;
    let mut command = command("build");
    command.arg("--offline");
    Ok(command)
}
