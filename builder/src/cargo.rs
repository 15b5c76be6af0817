//! Calling Cargo so that nothing of the caller's build settings reaches the output.

use crate::Error;
use serde_json::Value;
use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Variables that would change the code. A name that ends in `_` is a prefix.
const LEAKS: &[&str] = &["CARGO_PROFILE_", "CARGO_BUILD_TARGET", "CARGO_INCREMENTAL", "RUSTC_WORKSPACE_WRAPPER"];
/// What an outer Cargo says of the package that it runs. Build scripts that watch these, as ring's does, would take
/// them for a change, and all that depends on them would be compiled again.
const OUTER_PACKAGE: &[&str] = &["CARGO_MANIFEST_", "CARGO_PKG_", "OUT_DIR"];

/// One way of running Cargo on the workspace.
pub(crate) struct Cargo<'a> {
    pub source: PathBuf,
    pub target_dir: Option<&'a Path>,
    pub sysroot: Option<&'a Path>,
    pub quiet: bool,
}

impl Cargo<'_> {
    /// Builds the packages, and returns the file called `file` of each.
    pub fn build(&self, wanted: &[(String, String)]) -> Result<Vec<PathBuf>, Error> {
        let mut command = self.command("build");
        command.args(["--release", "--message-format=json-render-diagnostics"]);
        // A variant catches its panics at the C boundary, whatever the user's Cargo configuration prefers.
        command.args(["--config", "profile.release.panic='unwind'"]);
        command.args(wanted.iter().flat_map(|(package, _)| ["--package", package]));
        // This variable outranks every other source of flags, and when empty it equals having none: a plain
        // `cargo build --release` shares its work with us.
        command.env("CARGO_ENCODED_RUSTFLAGS", self.flags()?.join("\x1f".as_ref()));
        if self.sysroot.is_some() {
            command.env("CARGO_TARGET_DIR", self.target_dir()?.join("sysroot"));
        }
        let messages = self.run(command)?;
        let files = messages.iter().filter_map(|message| message["filenames"].as_array()).flatten();
        let files: Vec<&Path> = files.filter_map(Value::as_str).map(Path::new).collect();
        let find = |(package, name): &(String, String)| {
            let file = files.iter().find(|file| file.ends_with(name));
            file.map(PathBuf::from).ok_or_else(|| Error::Cargo(format!("built {package} but made no {name}")))
        };
        wanted.iter().map(find).collect()
    }

    /// The folder that Cargo builds into.
    pub fn target_dir(&self) -> Result<PathBuf, Error> {
        let mut command = self.command("metadata");
        command.args(["--no-deps", "--format-version=1"]);
        let folder = self.run(command)?.iter().find_map(|answer| answer["target_directory"].as_str().map(Into::into));
        folder.ok_or_else(|| Error::Cargo("named no target folder".into()))
    }

    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
        // From the workspace's root, Cargo names sources by relative paths, so the checkout's own is not recorded.
        command.arg(subcommand).current_dir(&self.source).stdin(Stdio::null());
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

    fn run(&self, mut command: Command) -> Result<Vec<Value>, Error> {
        command.stderr(if self.quiet { Stdio::piped() } else { Stdio::inherit() });
        let output = command.output().map_err(Error::io("run", Path::new(command.get_program())))?;
        if !output.status.success() {
            let log = String::from_utf8_lossy(&output.stderr);
            let text = format!("failed in {} ({})\n{log}", self.source.display(), output.status);
            return Err(Error::Cargo(text.trim_end().into()));
        }
        Ok(output.stdout.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect())
    }

    fn flags(&self) -> Result<Vec<OsString>, Error> {
        let Some(sysroot) = self.sysroot else { return Ok(Vec::new()) };
        let root = sysroot.canonicalize().map_err(Error::io("open the sysroot", sysroot))?;
        let folders = ["usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib"].map(|folder| root.join(folder));
        let libraries = folders.iter().find(|folder| folder.join("libc.so").exists());
        let libraries = libraries.ok_or_else(|| Error::NotSysroot(sysroot.into()))?;
        let flag = |before: &str, path: &Path, after: &str| {
            [before.as_ref(), path.as_os_str(), after.as_ref()].into_iter().collect::<OsString>()
        };
        // The C compiler looks in the host's folders before the sysroot's, unless -B and -L say otherwise. The
        // host's libgcc_s names newer glibc symbols than the sysroot has, which is harmless: it is not shipped.
        let mut flags = vec![
            flag("-Clink-arg=--sysroot=", &root, ""),
            flag("-Clink-arg=-B", libraries, ""),
            flag("-Clink-arg=-L", libraries, ""),
            "-Clink-arg=-Wl,--allow-shlib-undefined".into(),
        ];
        let home = env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".cargo")));
        flags.extend(home.map(|home| flag("--remap-path-prefix=", &home, "=cargo")));
        Ok(flags)
    }
}
