//! Running a program on our library, with none of its files changed.

use crate::child::NOT_LOADED;
use crate::mirror::Mirror;
use crate::target::{files_in, on_path};
use crate::{Backend, Error, Install, Kit, Result, Target};
use ggml_fat_loader::binary::Binary;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{launch, redirect};
use ggml_fat_sys::stand_in;
use std::convert::Infallible;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// ggml loads the backend that this names, after those that it finds.
pub(crate) const BACKEND_VARIABLE: &str = "GGML_BACKEND_PATH";

/// Becomes the command's program, so its streams, signals and status are this process's. It returns only to refuse.
/// `warn` is told of a ggml that keeps its own backend.
pub fn run(command: Command, kit: &Kit, warn: &dyn Fn(&str)) -> Result<Infallible> {
    let mut command = served(command, kit, warn)?;
    let cause = launch::become_program(&mut command);
    Err(cannot("run", command.get_program())(cause).into())
}

/// The command, changed so that ours computes in whatever it loads or starts. Windows does not allow that: there the
/// program runs from a copy, and must have its ggml beside it.
pub(crate) fn served(mut command: Command, kit: &Kit, warn: &dyn Fn(&str)) -> Result<Command> {
    let path = on_path(command.get_program().as_ref())?;
    let target = Target::of_program(&path, Vec::new)?;
    for program in [&path].into_iter().chain(&target.program) {
        redirect::why_ignored_by(program).map_or(Ok(()), |why| Err(Error::Privileged(program.clone(), why)))?;
    }
    let installs = match target.installs() {
        Ok(installs) => installs,
        // Its neighbours may be other programs altogether, so only its own code counts.
        Err(Error::Static(file) | Error::Undivided(file)) if !target.is_part(&file) => &[],
        Err(Error::NoGgml(_) | Error::BuiltWithOurs(_)) => &[],
        Err(refusal) => return Err(refusal),
    };
    let mut checked = Vec::new();
    for install in installs {
        match install.check(&target, kit) {
            Ok(()) => checked.push(install),
            Err(refusal) if target.is_part(&install.base) => {
                warn(&kept_own(&refusal));
                return Ok(command);
            }
            // It may never be loaded. If it is, our library asks again.
            Err(_) => {}
        }
    }
    if !redirect::IS_POSSIBLE {
        let mut copy = Command::new(mirrored(&target, &checked, kit)?);
        copy.args(command.get_args()).envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        return Ok(copy);
    }
    if checked.iter().any(|install| lacks_backend(install)) {
        if env::var_os(BACKEND_VARIABLE).is_some_and(|other| !other.is_empty()) {
            let fault =
                format!("has no CPU backend, and {BACKEND_VARIABLE} is taken; unset that, or use `ggml-fat use`");
            return Err(Error::Unusable { path, fault });
        }
        command.env(BACKEND_VARIABLE, &kit.library);
    }
    let folders = checked.iter().flat_map(|install| [install.home(), install.folder()]);
    command.env(stand_in::CHECKED_VARIABLE, env::join_paths(folders).unwrap_or_default());
    command.env(stand_in::COMMAND_VARIABLE, env::current_exe().map_err(cannot("find", "this program"))?);
    let headers = target.linked.iter().filter_map(|library| Binary::header(library));
    kit.serve(&mut command, headers.map(|header| header.thread_local_bytes).sum())?;
    Ok(command)
}

/// Such a ggml asks for no CPU backend, so there is none to take the place of.
fn lacks_backend(install: &Install) -> bool {
    matches!(&install.backend, Backend::Loaded(folder) if !files_in(folder).iter().any(|it| stand_in::is_backend(it, "cpu")))
}

fn kept_own(refusal: &Error) -> String {
    format!("the program keeps its own CPU backend, since {refusal}")
}

/// Why `library`, which is ours, cannot serve the ggml that `file` belongs to. None if it can, or if that ggml cannot be
/// found or loaded apart from its program.
pub fn refusal(library: &Path, file: &Path) -> Option<String> {
    let (target, kit) = (Target::of_program(file, Vec::new).ok()?, Kit { library: library.into() });
    let refusals = target.installs.iter().map(|install| install.check(&target, &kit).err());
    let refusal = kept_own(refusals.collect::<Option<Vec<_>>>()?.first()?);
    (!refusal.contains(NOT_LOADED)).then_some(refusal)
}

/// A copy of the program that has our library beside it.
fn mirrored(target: &Target, checked: &[&Install], kit: &Kit) -> Result<PathBuf> {
    let program = target.program.as_deref().unwrap_or(&target.path);
    let Some(install) = checked.iter().find(|install| Some(install.folder()) == program.parent()) else {
        let fault = "has no ggml that ours serve beside it, which `run` needs on this system; use `ggml-fat use`";
        return Err(Error::Unusable { path: target.path.clone(), fault: fault.into() });
    };
    Mirror::new(install, Some(kit))?.of(program)
}
