//! Calling Cargo so that nothing of the caller's build settings reaches the output.

use crate::{Error, Target, dependency};
use cargo_metadata::{Message, Metadata};
use ggml_fat_platform::toolchain;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Variables that would change the code. A name that ends in `_` is a prefix.
const LEAKS: &[&str] = &["CARGO_PROFILE_", "CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "RUSTC_WORKSPACE_WRAPPER"];
/// What an outer Cargo says of the package that it runs. Build scripts that watch these, as ring's does, would take
/// them for a change, and all that depends on them would be compiled again.
const OUTER_PACKAGE: &[&str] = &["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"];

/// Where the packages come from.
#[derive(Clone, Debug, Hash)]
#[cfg_attr(not(feature = "build-script"), expect(dead_code))]
pub(crate) enum Source {
    /// The root of a checkout.
    Workspace(PathBuf),
    /// The workspace that the published crate carries. What it depends on is in a vendor folder, or else in the registry.
    Carried { workspace: PathBuf, vendor: Option<PathBuf> },
    /// A vendor folder that holds each of our crates, as `cargo vendor` makes it from git.
    Vendored(PathBuf),
}

/// One way of running Cargo.
pub(crate) struct Cargo<'a> {
    pub source: Source,
    pub target: &'static Target,
    pub target_dir: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
    /// The features that replace the default ones, if there are any.
    pub features: Vec<String>,
    pub incremental: bool,
    pub quiet: bool,
}

impl Cargo<'_> {
    /// Builds the packages, and returns the file called `file` of each.
    pub fn build(&self, wanted: &[(String, String)]) -> Result<Vec<PathBuf>, Error> {
        let mut command = match &self.source {
            Source::Workspace(root) => self.command("build", root),
            Source::Carried { workspace, vendor } => {
                let manifest = dependency::unpack(workspace, &self.target_dir()?.join("source"))?;
                dependency::build_command(self, &manifest, vendor.as_deref())?
            }
            Source::Vendored(vendor) => {
                dependency::build_command(self, &dependency::empty_package(&self.target_dir()?, wanted)?, Some(vendor))?
            }
        };
        command.args(["--release", "--message-format=json-render-diagnostics"]);
        // A variant catches its panics at the C boundary, whatever the user's Cargo configuration prefers.
        command.args(["--config", "profile.release.panic='unwind'"]);
        command.args(wanted.iter().flat_map(|(package, _)| ["--package", package]));
        if !self.features.is_empty() {
            command.args(["--no-default-features", "--features", &self.features.join(",")]);
        }
        // With no `--target` and no flags, a plain `cargo build --release` shares its work with us.
        if self.target != Target::HOST || !self.target.flags.is_empty() {
            command.args(["--target", self.target.triple]);
        }
        // This variable outranks every other source of flags, and when empty it equals having none.
        command.env("CARGO_ENCODED_RUSTFLAGS", self.flags()?.join("\x1f".as_ref()));
        if self.sysroot.is_some() {
            command.env("CARGO_TARGET_DIR", self.target_dir()?.join("sysroot"));
        }
        if self.incremental {
            command.args(["--config", "profile.release.incremental=true"]);
            command.args(["--config", "profile.release.codegen-units=256"]);
            command.env("CARGO_TARGET_DIR", self.target_dir()?.join("incremental"));
        }
        let output = self.run(command)?;
        let made = Message::parse_stream(&output[..]).flatten().flat_map(|message| match message {
            Message::CompilerArtifact(artifact) => artifact.filenames,
            _ => Vec::new(),
        });
        let made: Vec<_> = made.collect();
        let find = |(package, name): &(String, String)| {
            let file = made.iter().find(|file| file.ends_with(name));
            file.map(PathBuf::from).ok_or_else(|| Error::Cargo(format!("built {package} but made no {name}")))
        };
        wanted.iter().map(find).collect()
    }

    /// The folder that Cargo builds into.
    pub fn target_dir(&self) -> Result<PathBuf, Error> {
        let root = match (self.target_dir, &self.source) {
            (Some(folder), _) => return std::path::absolute(folder).map_err(Error::io("find", folder)),
            (None, Source::Workspace(root)) => root,
            (None, _) => return Err(Error::NoSource),
        };
        let mut command = self.command("metadata", root);
        command.args(["--no-deps", "--format-version=1"]);
        let metadata = cargo_metadata::MetadataCommand::parse(String::from_utf8_lossy(&self.run(command)?));
        let Metadata { target_directory, .. } =
            metadata.map_err(|cause| Error::Cargo(format!("is unreadable: {cause}")))?;
        Ok(target_directory.into())
    }

    /// Cargo reads the configuration at and above `folder`. From a workspace's root it names sources by relative
    /// paths, so the checkout's own is not recorded.
    pub fn command(&self, subcommand: &str, folder: &Path) -> Command {
        let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        command.arg(subcommand).current_dir(folder).stdin(Stdio::null());
        let leaks = |name: &str| {
            LEAKS.iter().chain(OUTER_PACKAGE).any(|&leak| name == leak || leak.ends_with('_') && name.starts_with(leak))
        };
        for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(leaks)) {
            command.env_remove(name);
        }
        let inherited = env::var_os("CARGO_TARGET_DIR").map(PathBuf::from);
        if let Some(folder) = self.target_dir.or(inherited.as_deref()).and_then(|dir| std::path::absolute(dir).ok()) {
            command.env("CARGO_TARGET_DIR", &folder);
            if self.target_dir.is_some() {
                // An outer Cargo may hold the lock on a shared build folder.
                command.env("CARGO_BUILD_BUILD_DIR", folder);
            }
        }
        command
    }

    /// Returns what the command printed.
    pub fn run(&self, mut command: Command) -> Result<Vec<u8>, Error> {
        command.stderr(if self.quiet { Stdio::piped() } else { Stdio::inherit() });
        let output = command.output().map_err(Error::io("run", Path::new(command.get_program())))?;
        if !output.status.success() {
            let (log, folder) =
                (String::from_utf8_lossy(&output.stderr), command.get_current_dir().unwrap_or(".".as_ref()));
            let text = format!("failed in {} ({})\n{log}", folder.display(), output.status);
            return Err(Error::Cargo(text.trim_end().into()));
        }
        Ok(output.stdout)
    }

    fn flags(&self) -> Result<Vec<OsString>, Error> {
        let mut flags: Vec<OsString> = self.target.flags.iter().map(OsString::from).collect();
        if let Some(sysroot) = self.sysroot {
            let root = sysroot.canonicalize().map_err(Error::io("open the sysroot", sysroot))?;
            let arguments =
                toolchain::sysroot_link_arguments(&root).ok_or_else(|| Error::NotSysroot(sysroot.into()))?;
            flags.extend(arguments.into_iter().map(|argument| OsString::from_iter(["-Clink-arg=".into(), argument])));
        }
        // Such a build shares nothing with a plain one, so it costs nothing to leave Cargo's home out of it too.
        if !flags.is_empty() {
            let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
            let remap = |home: PathBuf| {
                OsString::from_iter(["--remap-path-prefix=".into(), home, "=cargo".into()].map(OsString::from))
            };
            flags.extend(home.map(remap));
        }
        Ok(flags)
    }
}
