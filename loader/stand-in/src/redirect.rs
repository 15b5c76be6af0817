//! Under `ggml-fat run`, the system asks this library about each one that the program is about to load.
//!
//! The program's own CPU backend is then never in the process, so no call can reach half of each.

use ggml_fat_platform::redirect::{self, Answer};
use ggml_fat_platform::{library, say};
use ggml_fat_sys::stand_in::{self, is_backend};
use std::collections::BTreeMap;
use std::env;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

ggml_fat_platform::answer_loads!(answer);

fn answer(wanted: &Path, asker: &Path) -> Answer {
    // A library that is linked comes as a bare name, and a backend that ggml loads as a path.
    let is_path = wanted.components().count() > 1;
    let answer = if is_backend(wanted, "cpu") {
        Answer::ThisLibrary
    } else if is_backend(wanted, "blas") && is_path {
        Answer::Refuse
    } else {
        return Answer::Allow;
    };
    let file = if is_path { wanted.into() } else { asker.to_owned() };
    let file = if file.as_os_str().is_empty() { env::current_exe().unwrap_or_default() } else { file };
    if is_path && is_ours(wanted) || !is_served(&file) { Answer::Allow } else { answer }
}

/// Whether ours can serve the ggml that `file` belongs to. Only a trial can tell, and none can be made inside the linker,
/// so the command is asked, once for each folder.
fn is_served(file: &Path) -> bool {
    static ANSWERS: Mutex<BTreeMap<PathBuf, bool>> = Mutex::new(BTreeMap::new());
    let Some(file) = std::path::absolute(file).ok() else { return true };
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok()).unwrap_or_default();
    if env::var_os(stand_in::CHECKED_VARIABLE).is_some_and(|all| env::split_paths(&all).any(|it| it == folder)) {
        return true;
    }
    let mut answers = ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
    *answers.entry(folder).or_insert_with(|| refusal(&file).inspect(|why| say::once(why)).is_none())
}

/// The command prints nothing unless it has found a ggml that ours refuse.
fn refusal(file: &Path) -> Option<String> {
    let mut command = Command::new(env::var_os(stand_in::COMMAND_VARIABLE)?);
    command.arg(stand_in::REFUSAL_COMMAND).arg(library::own_name()?).arg(file);
    redirect::exempt(&mut command).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let (mut child, mut why) = (command.spawn().ok()?, String::new());
    child.stdout.take()?.read_to_string(&mut why).ok();
    // The program may have collected the child's status itself.
    child.wait().ok();
    Some(why.trim_end().to_owned()).filter(|why| !why.is_empty())
}

fn is_ours(file: &Path) -> bool {
    const PREFIX: &[u8] = b"ggml_fat_";
    library::exported_names(file).is_ok_and(|names| names.windows(PREFIX.len()).any(|window| window == PREFIX))
}
