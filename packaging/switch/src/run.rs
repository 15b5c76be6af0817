//! Running a program on the variants, with none of its files changed.

use crate::error::IoContext;
use crate::target::on_path;
use crate::{Error, Kit, Result, Target};
use ggml_fat_platform::{launch, redirect};
use std::convert::Infallible;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

/// Becomes the program, so its streams, signals and status are this process's. It returns only to refuse.
///
/// A program that is not itself linked to ggml, such as an interpreter or a launcher, is run unchecked: whatever it
/// loads or starts is served.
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
    let mut command = Command::new(program);
    kit.serve(command.args(arguments))?;
    Err(launch::become_program(&mut command)).cannot("run", &path)
}
