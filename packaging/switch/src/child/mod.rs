//! The child process in which a host's code runs, because that may crash, print, and never be unloaded.
//!
//! It reads one request on its standard input and prints one marked line. Both ends are one program, so the form is
//! private.

#![allow(unsafe_code, reason = "these modules call the host's libraries")]

mod ggml;
mod llama;
mod model;
mod whisper;

pub(crate) use model::{Job, PROMPT, Pass, STEPS, TEXT};

use crate::error::IoContext;
use crate::{Engine, Error, Install, Result};
use ggml::Ggml;
use ggml_fat_platform::{child, launch};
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
    let request = serde_json::to_vec(&(install, route, task)).map_err(|cause| Error::Child(cause.to_string()))?;
    let program = env::current_exe().cannot("find", "this program".as_ref())?;
    let mut command = Command::new(&program);
    prepare(command.arg(CHILD_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    let mut child = command.spawn().cannot("run", &program)?;
    // A child that died before it read this is reported below.
    child.stdin.take().map(|mut input| input.write_all(&request));
    let output = child.wait_with_output().cannot("run", &program)?;
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    let answer = stdout.lines().find_map(|line| serde_json::from_str(line.strip_prefix(MARK)?).ok());
    let failure = match answer {
        Some(Ok(answer)) if output.status.success() => return Ok(answer),
        Some(Err(failure)) => failure,
        _ => format!("its process {}", child::ending(output.status)),
    };
    Err(Error::Child(explain(failure, &stderr)))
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
    match task {
        Task::Product => {
            thread::spawn(|| {
                thread::sleep(PRODUCT_LIMIT);
                reply(&Err::<(), _>(format!("it did not finish in {PRODUCT_LIMIT:?}")));
                std::process::abort();
            });
            reply(&Ggml::open(&install, &route).and_then(|ggml| ggml.check_product().map(|()| ggml.describe())));
        }
        Task::Model(job) => reply(&Ggml::open(&install, &route).and_then(|ggml| match job.engine {
            Engine::Llama => model::time::<llama::Llama>(&ggml, &job),
            Engine::Whisper => model::time::<whisper::Whisper>(&ggml, &job),
            Engine::Ollama => Err("ollama's engine is no library".into()),
        })),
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
