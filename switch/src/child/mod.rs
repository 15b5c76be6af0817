//! The child process in which a host's code runs, because that may crash, print, and never be unloaded.
//!
//! It reads one request on its standard input and prints one marked line. Both ends are one program, so the form is
//! private.

#![allow(unsafe_code, reason = "these modules call the host's libraries")]

mod ggml;
mod llama;
mod model;
mod parameters;
mod whisper;

pub(crate) use model::{Job, Measured, PROMPT, Pass, STEPS, TEXT, TEXTS, Watch};

use crate::run::BACKEND_VARIABLE;
use crate::search::{folder_of, is_ggml};
use crate::target::files_in;
use crate::{Error, Install, Result};
use fs_err as fs;
use ggml::Ggml;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{child, files, launch, linker};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

/// The argument with which this program is started as the child.
pub const CHILD_COMMAND: &str = "in-host";
/// Starts the answer's line, among whatever the host prints.
const MARK: &str = "ggml-fat-answer ";
/// In the failure of a library that the system could not load.
pub(crate) const NOT_LOADED: &str = "cannot be loaded:";
/// A product takes milliseconds, but a GPU's driver may start first.
const PRODUCT_LIMIT: Duration = Duration::from_mins(2);

/// Which library computes in a ggml.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Computing {
    /// The ggml's version.
    pub ggml: String,
    /// The file that holds the CPU backend's code.
    pub library: PathBuf,
    /// Its ggml-fat release and its tier; none if it is not ours.
    pub release: Option<String>,
    /// As above.
    pub tier: Option<String>,
    /// Whether a BLAS backend takes the large products from it.
    pub blas: bool,
}

/// How the child gets the CPU backend.
#[derive(Serialize, Deserialize)]
pub(crate) enum Route {
    /// As the program does.
    AsInstalled,
    /// As the program does, with this library loaded first, which takes the linked one's name.
    After(PathBuf),
    /// From this library, with no registry.
    Directly(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Task {
    /// Gives a [`Computing`].
    Product,
    /// Gives the path by which the CPU backend was opened.
    Locate,
    /// Gives a [`Pass`].
    Model(Job),
}

/// Has a child do `task`. `prepare` may add to its environment.
pub(crate) fn ask<T: DeserializeOwned>(
    install: &Install,
    route: Route,
    task: Task,
    prepare: impl FnOnce(&mut Command) -> Result<()>,
) -> Result<T> {
    let (is_direct, is_timing) = (matches!(route, Route::Directly(_)), matches!(task, Task::Model(_)));
    let request = serde_json::to_vec(&(install, route, task)).map_err(|cause| Error::Child(cause.to_string()))?;
    let mut program = env::current_exe().map_err(cannot("find", "this program"))?;
    // ggml looks beside the running program, and must not find the variants of our own package there.
    let looks_here = install.program_folder.is_some() && install.linker.is_none() && !is_direct;
    let is_crowded = looks_here && files_in(folder_of(&program)).iter().any(|file| is_ggml(file));
    let _apart = is_crowded.then(|| set_apart(&mut program)).transpose()?;
    let mut command = linker::command(install.linker.as_deref(), &program);
    let folders: Vec<_> =
        install.program_folder.as_deref().into_iter().chain([install.folder(), install.home()]).collect();
    launch::search_in(&mut command, &folders);
    if !is_timing {
        command.env_remove(BACKEND_VARIABLE);
    }
    prepare(command.arg(CHILD_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let mut child = spawn(&mut command).map_err(cannot("run", &program))?;
    // A child that died before it read this is reported below.
    child.stdin.take().map(|mut input| input.write_all(&request));
    let output = child.wait_with_output().map_err(cannot("run", &program))?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let answer = stdout.lines().find_map(|line| serde_json::from_str(line.strip_prefix(MARK)?).ok());
    let failure = match answer {
        Some(Ok(answer)) if output.status.success() => return Ok(answer),
        Some(Err(failure)) => failure,
        _ => format!("its process {}", child::ending(output.status)),
    };
    Err(Error::Child(explain(failure, &stderr)))
}

/// Gives `program` a second name in an empty folder, which lasts as long as the result does.
fn set_apart(program: &mut PathBuf) -> Result<tempfile::TempDir> {
    let places = [Some(env::temp_dir()), files::cache_home()].into_iter().flatten().filter(|it| !files::is_noexec(it));
    let folder =
        places.into_iter().find_map(|place| tempfile::Builder::new().prefix("ggml-fat-").tempdir_in(place).ok());
    let fault = || Error::Unusable { path: env::temp_dir(), fault: "cannot hold a program; set TMPDIR".into() };
    let folder = folder.ok_or_else(fault)?;
    let copy = folder.path().join(program.file_name().unwrap_or_default());
    fs::hard_link(&*program, &copy).or_else(|_| fs::copy(&*program, &copy).map(drop))?;
    *program = copy;
    Ok(folder)
}

/// A fresh copy is busy for as long as another thread's new process still has it open.
fn spawn(command: &mut Command) -> io::Result<std::process::Child> {
    for _ in 0..100 {
        match command.spawn() {
            Err(cause) if cause.kind() == io::ErrorKind::ExecutableFileBusy => thread::sleep(Duration::from_millis(10)),
            outcome => return outcome,
        }
    }
    command.spawn()
}

/// Adds the lines of a child's log that say why it failed: ours and the errors, or else the last.
pub(crate) fn explain(failure: String, log: &str) -> String {
    let says_why = |line: &&str| {
        line.starts_with("ggml-fat: ") && !line.contains("computing with")
            || line.contains("error")
            || line.starts_with("  /")
    };
    let mut lines: Vec<_> = log.lines().filter(says_why).take(12).collect();
    if lines.is_empty() {
        lines.extend(log.lines().rfind(|line| !line.trim().is_empty()));
    }
    lines.iter().fold(failure, |text, line| text + "\n  " + line.trim_start_matches("ggml-fat: "))
}

/// The child's side.
pub fn serve_child() -> Result<()> {
    let (install, route, task): (Install, Route, Task) =
        serde_json::from_reader(io::stdin()).map_err(|cause| Error::Child(format!("not a request: {cause}")))?;
    launch::end_with_parent();
    if !matches!(task, Task::Model(_)) {
        thread::spawn(|| {
            // In steps, so that time for which the process was stopped or the machine slept hardly counts.
            (0..PRODUCT_LIMIT.as_secs()).for_each(|_| thread::sleep(Duration::from_secs(1)));
            reply(&Err::<(), _>(format!("it did not finish in {PRODUCT_LIMIT:?}")));
            std::process::abort();
        });
    }
    let ggml = Ggml::open(&install, &route);
    match task {
        Task::Product => reply(&ggml.and_then(|ggml| ggml.check_product().map(|()| ggml.describe()))),
        Task::Locate => reply(&ggml.map(|ggml| ggml.backend_path())),
        Task::Model(job) => reply(&ggml.and_then(|ggml| model::time(&ggml, &job))),
    }
    Ok(())
}

fn reply<T: Serialize>(answer: &std::result::Result<T, String>) {
    let json = serde_json::to_string(answer);
    let json = json.unwrap_or_else(|cause| serde_json::json!({ "Err": cause.to_string() }).to_string());
    writeln!(io::stdout(), "\n{MARK}{json}").ok();
}

/// Defines a struct of a library's functions, each named as its symbol is without the prefix.
macro_rules! functions {
    ($struct:ident, $prefix:literal { $($name:ident($($argument:ty),*) $(-> $output:ty)?;)* }) => {
        struct $struct {
            $($name: unsafe extern "C" fn($($argument),*) $(-> $output)?,)*
        }

        impl $struct {
            fn find(library: &'static ggml_fat_platform::library::Library) -> Result<Self, String> {
                Ok(Self {$($name: {
                    const NAME: &str = concat!($prefix, stringify!($name));
                    let name = std::ffi::CString::new(NAME).unwrap_or_default();
                    // SAFETY: the function has had this type since ggml 0.9.4, and the library is never closed.
                    unsafe { library.function(&name) }.ok_or_else(|| format!("it has no {NAME}"))?
                },)*})
            }
        }
    };
}
use functions;
