//! Starting child processes, talking to them, and telling how they ended.

use std::ffi::{CStr, OsString};
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{env, fs};

/// The dynamic linker's file name.
const LINKER: &str = crate::target::Arch::HOST.linker();

/// One end of a two-way stream between a parent and its child.
pub struct Socket(UnixStream);

impl Socket {
    /// Makes reading and writing fail once they have waited this long.
    pub fn set_limit(&self, limit: Duration) -> io::Result<()> {
        self.0.set_read_timeout(Some(limit))?;
        self.0.set_write_timeout(Some(limit))
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The words that, put before a program, run it on the C library in `folder`; `None` if the folder has none. An
/// unpacked distribution brings its own, which works only with its own dynamic linker.
pub fn with_runtime_in(folder: &Path) -> Option<Vec<OsString>> {
    let linker = folder.join(LINKER);
    linker.is_file().then(|| vec![linker.into(), "--library-path".into(), folder.into()])
}

/// The words that start this program again: its path, after the dynamic linker and its flags if that started it.
pub fn own_command() -> io::Result<Vec<OsString>> {
    let program = env::current_exe()?;
    if !program.file_name().unwrap_or_default().to_string_lossy().starts_with("ld-") {
        return Ok(vec![program.into()]);
    }
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0);
    let mut words: Vec<_> = words.map(|word| OsString::from_vec(word.to_vec())).collect();
    words.truncate((words.len() + 1).saturating_sub(env::args_os().len()));
    Ok(words)
}

/// Starts a child whose standard input is a socket to us, and whose output cannot get into our report.
pub fn spawn_connected(mut command: Command) -> io::Result<(Child, Socket)> {
    let (ours, theirs) = UnixStream::pair()?;
    command.stdin(OwnedFd::from(theirs)).stdout(io::stderr());
    Ok((command.spawn()?, Socket(ours)))
}

/// The child's end of [`spawn_connected`]. From now on the process dies with its parent, even if it hangs.
pub fn parent_socket() -> io::Result<Socket> {
    // SAFETY: the option takes a signal's number.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    Ok(Socket(io::stdin().as_fd().try_clone_to_owned()?.into()))
}

/// Stops or resumes a child.
pub fn set_paused(child: &Child, paused: bool) {
    // SAFETY: the call touches no memory, and a child that was not waited for still has its number.
    unsafe { libc::kill(child.id() as libc::pid_t, if paused { libc::SIGSTOP } else { libc::SIGCONT }) };
}

/// Runs a program to its end. Ctrl-C goes to it alone, so that a server can be stopped and its recording kept.
pub fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: `signal` may be called between fork and exec, and the old handler is put back.
    unsafe {
        let old = libc::signal(libc::SIGINT, libc::SIG_IGN);
        let restore = move || {
            libc::signal(libc::SIGINT, old);
            Ok(())
        };
        let status = command.pre_exec(restore).status();
        libc::signal(libc::SIGINT, old);
        status
    }
}

/// How a process ended, to follow its name in a sentence.
pub fn ending(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    // SAFETY: glibc gives terminated text for any number, valid until this thread's next call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    format!("crashed with signal {signal} ({name})")
}
