//! Handing this process over to another program.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

/// Runs the command so that its streams, its signals and its status are this process's. It returns only if the
/// program cannot be started.
pub fn become_program(command: &mut Command) -> io::Error {
    command.exec()
}

/// Starts a child that is killed when the calling thread ends, however that happens.
pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    let tie = || {
        end_with_parent();
        Ok(())
    };
    // SAFETY: that is one system call, which may be made between fork and exec.
    unsafe { command.pre_exec(tie) }.spawn()
}

/// From now on this process is killed when its parent ends, even if it hangs.
pub fn end_with_parent() {
    // SAFETY: the option takes a signal's number.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Has a child look in `folders` for what the libraries that it opens need, if a program would. Here a library names
/// its own folders.
pub fn search_in(_command: &mut Command, _folders: &[&Path]) {}
