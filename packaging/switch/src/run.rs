//! Running a program on the variants, with none of its files changed.

use crate::error::IoContext;
use crate::mirror::Mirror;
use crate::target::on_path;
use crate::{Error, Kit, Result, Target};
use ggml_fat_platform::{launch, redirect};
use std::convert::Infallible;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Becomes the program, so its streams, signals and status are this process's. It returns only to refuse.
///
/// A program that is not itself linked to ggml, such as an interpreter or a launcher, is run unchecked: whatever it
/// loads or starts is served. Windows allows neither: there the program runs from a copy, and must have its ggml
/// beside it.
pub fn run(program: &Path, arguments: &[OsString], kit: &Kit) -> Result<Infallible> {
    let path = on_path(program)?;
    if redirect::is_ignored_by(&path) {
        return Err(Error::Privileged(path));
    }
    let target = Target::of_program(&path, &[])?;
    match target.installs() {
        Ok(installs) => installs.iter().try_for_each(|install| install.check(&target, kit))?,
        // Its neighbours may be other programs altogether, so only its own code counts.
        Err(Error::Static(file) | Error::Undivided(file)) if !target.is_part(&file) => {}
        Err(Error::NoGgml(_)) => {}
        Err(refusal) => return Err(refusal),
    }
    let mut command = Command::new(if redirect::IS_POSSIBLE { program.into() } else { mirrored(&target, kit)? });
    kit.serve(command.args(arguments))?;
    Err(launch::become_program(&mut command)).cannot("run", &path)
}

/// A copy of the program that has the kit beside it.
fn mirrored(target: &Target, kit: &Kit) -> Result<PathBuf> {
    let program = target.program.as_deref().unwrap_or(&target.path);
    let Some(install) = target.installs.iter().find(|install| Some(install.folder()) == program.parent()) else {
        let fault = "has no ggml beside it, which `run` needs on this system; use `ggml-fat use`".into();
        return Err(Error::Unusable { path: target.path.clone(), fault });
    };
    Mirror::new(install, Some(kit))?.of(program)
}
