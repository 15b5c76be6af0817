//! Building the libraries where this crate is an app's dependency, and no checkout is at hand.
//!
//! The libraries' crates are not published, so they come in one of two ways:
//!
//! | This crate came from | The libraries' crates are |
//! |---|---|
//! | A registry, vendored or not | A workspace in this crate's folder [`CARRIED`], which `cargo xtask publish` writes |
//! | Git, through `cargo vendor` | Beside it in the vendor folder |
//!
//! This crate's manifest names them for no platform. That puts them, or after publishing what they depend on, in an app's
//! lock file and vendor folder, and never in its build.

use crate::cargo::Cargo;
use crate::{Error, stage};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The folder of the published crate that holds the libraries' workspace.
#[cfg_attr(not(feature = "build-script"), expect(dead_code))]
pub(crate) const CARRIED: &str = "libraries";
/// What a manifest is called in there. Cargo packages no folder that holds a `Cargo.toml`.
const CARRIED_MANIFEST: &str = "Cargo.toml.in";
/// The workspace's own release profile, which `cargo vendor` leaves behind.
const PROFILE: &str = "[profile.release]\nstrip = \"debuginfo\"\ncodegen-units = 1\n";

/// Copies the carried workspace to `to`, where Cargo can write its lock file. Returns the manifest.
pub(crate) fn unpack(carried: &Path, to: &Path) -> Result<PathBuf, Error> {
    for entry in fs::read_dir(carried).map_err(Error::io("read", carried))? {
        let from = entry.map_err(Error::io("read", carried))?.path();
        let name = from.file_name().unwrap_or_default().to_string_lossy().replace(CARRIED_MANIFEST, "Cargo.toml");
        if from.is_dir() {
            unpack(&from, &to.join(name))?;
        } else {
            stage::write(&fs::read(&from).map_err(Error::io("read", &from))?, to, &name, 0o644)?;
        }
    }
    Ok(to.join("Cargo.toml"))
}

/// Writes an empty package in `parent` that depends on the `wanted` ones, since Cargo cannot give an app's dependency
/// flags and a profile of its own. Returns the manifest.
pub(crate) fn empty_package(parent: &Path, wanted: &[(String, String)]) -> Result<PathBuf, Error> {
    let mut text =
        format!("[package]\nname = \"variants\"\nedition = \"2024\"\n[workspace]\n{PROFILE}[dependencies]\n");
    for package in wanted.iter().map(|(package, _)| package).collect::<BTreeSet<_>>() {
        writeln!(text, "{package} = \"={}\"", env!("CARGO_PKG_VERSION")).expect("text is written to memory");
    }
    let folder = parent.join(format!("package-{}", crate::key(&text)));
    stage::write(b"", &folder.join("src"), "lib.rs", 0o644)?;
    stage::write(text.as_bytes(), &folder, "Cargo.toml", 0o644)
}

/// The start of a command that builds from `manifest`, once all that it needs has been fetched.
pub(crate) fn build_command(cargo: &Cargo, manifest: &Path, vendor: Option<&Path>) -> Result<Command, Error> {
    let command = |subcommand| {
        // The app's configuration may name a mirror. It also names the vendor folder, for sources that we do not know,
        // and Cargo takes no folder under two names.
        let mut command =
            cargo.command(subcommand, vendor.and_then(|path| path.ancestors().last()).unwrap_or(".".as_ref()));
        command.arg("--manifest-path").arg(manifest);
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
    fs::remove_file(manifest.with_file_name("Cargo.lock")).ok();
    fetch(&["--offline"]).or_else(|_| fetch(&[]))?;
    let mut command = command("build");
    command.arg("--offline");
    Ok(command)
}
