//! Work that runs in a child process, because it may crash, panic, print or leave libraries loaded.
//!
//! The child is the `ggml-fat` program, called as `ggml-fat errand FILE`. The file holds the errand, and then its
//! outcome. Both ends are of one release, so the form is private.

use super::{host, project};
use crate::error::{error, fail};
use crate::{Error, ErrorKind, Result, check};
use fs_err as fs;
use ggml_fat_builder::Target;
use ggml_fat_platform::files::cannot;
use ggml_fat_tiers::Overrides;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

#[derive(Serialize, Deserialize)]
pub enum Errand {
    Build(project::Build),
    AskHost(host::Question),
    Check(PathBuf),
}

/// The `ggml-fat` program of a package, and the way to start it here.
pub struct Runner {
    /// An emulator and its arguments; none for a program of this machine's.
    wrapper: Vec<String>,
    program: PathBuf,
}

impl Runner {
    /// `None` for another machine's program, unless Cargo's variable says what runs those.
    pub fn find(program: &Path, target: &Target) -> Option<Self> {
        let named = env::var(target.runner_variable()).ok().filter(|_| !target.is_native()).unwrap_or_default();
        let wrapper: Vec<_> = named.split_whitespace().map(String::from).collect();
        (target.is_native() || !wrapper.is_empty()).then(|| Self { wrapper, program: program.into() })
    }

    fn command(&self) -> Command {
        let Some((first, rest)) = self.wrapper.split_first() else { return Command::new(&self.program) };
        let mut command = Command::new(first);
        command.args(rest).arg(&self.program);
        command
    }
}

impl Errand {
    /// Has the program do it, with more variables. What it prints goes to stderr.
    pub fn run<T: DeserializeOwned>(&self, runner: &Runner, work: &Path, variables: &[(&str, &OsStr)]) -> Result<T> {
        let (kind, what) = match self {
            Self::Build(_) => (ErrorKind::Build, "building the CMake project"),
            Self::AskHost(_) => (ErrorKind::Incompatible, "loading the app's ggml"),
            Self::Check(_) => (ErrorKind::Check, "checking the best variant"),
        };
        let file = work.join("errand.json");
        let request = serde_json::to_vec(self).map_err(|cause| error!(Config, "{what}: {cause}"))?;
        fs::write(&file, request)?;
        let mut command = runner.command();
        command.arg("errand").arg(&file).stdin(Stdio::null()).stdout(io::stderr()).envs(variables.iter().copied());
        for name in [Overrides::FORCE, Overrides::MAX, Overrides::DISABLE] {
            command.env_remove(name);
        }
        let status = command.status().map_err(cannot("run", command.get_program()))?;
        match serde_json::from_slice(&fs::read(&file)?) {
            Ok(outcome) if status.success() => outcome,
            _ => Err(Error::new(kind, format_args!("{what} ended with {status}"))),
        }
    }
}

/// The child's side.
pub fn serve_errand(file: &Path) -> Result<()> {
    let Ok(errand) = serde_json::from_slice(&fs::read(file)?) else {
        fail!(Config, "{} is not an errand of this release", file.display());
    };
    let outcome = match errand {
        Errand::Build(build) => serde_json::to_vec(&build.run()),
        Errand::AskHost(question) => serde_json::to_vec(&host::answer(&question)),
        Errand::Check(folder) => serde_json::to_vec(&check(Some(&folder), true)),
    };
    Ok(fs::write(file, outcome.expect("outcomes hold only text and numbers"))?)
}
