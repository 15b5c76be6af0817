//! Running a check in a copy of this process, so that a crash ends only the copy.
//!
//! The child is forked and not executed afresh: a library has no program of its own to start, and under a user-mode
//! emulator a new program would run on the real CPU.

use std::io::{self, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

const CRASHES: [(i32, &str); 6] = [
    (libc::SIGILL, "SIGILL"),
    (libc::SIGSEGV, "SIGSEGV"),
    (libc::SIGBUS, "SIGBUS"),
    (libc::SIGFPE, "SIGFPE"),
    (libc::SIGABRT, "SIGABRT"),
    (libc::SIGTRAP, "SIGTRAP"),
];
/// How long to sleep between looks at a child. Another thread's child may hold the pipe open, so its end says nothing.
const POLL_MILLISECONDS: i32 = 20;

/// Defines `fn $name(limit, file)`, which runs `$check(file)` in a child and gives its answer, or how it died.
#[macro_export]
macro_rules! trial {
    ($name:ident = $check:path) => {
        fn $name(limit: ::std::time::Duration, file: &::std::path::Path) -> Result<(), String> {
            $crate::trial::in_child(limit, || $check(file))
        }
    };
}

#[doc(hidden)]
pub fn in_child(limit: Duration, check: impl FnOnce() -> Result<(), String>) -> Result<(), String> {
    let cannot_start = |cause| format!("no child process could be started: {cause}");
    let (mut reader, writer) = io::pipe().map_err(cannot_start)?;
    let child = {
        let _lock = super::library::linker_lock();
        // SAFETY: glibc keeps its allocator and its linker usable in the child, which leaves only through `_exit`.
        // If it meets a lock that another thread held, it is ended at the limit.
        match unsafe { libc::fork() } {
            -1 => return Err(cannot_start(io::Error::last_os_error())),
            child => child,
        }
    };
    if child == 0 {
        answer(writer, check);
    }
    drop(writer);

    let (started, mut status) = (Instant::now(), 0);
    // SAFETY: the child is ours, and `status` is writable. An application that reaps children itself makes this fail.
    let mut running = |flags| unsafe { libc::waitpid(child, &raw mut status, flags) } == 0;
    let mut pipe = libc::pollfd { fd: reader.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    // SAFETY: `pipe` is one valid entry.
    let mut readable = |milliseconds| unsafe { libc::poll(&raw mut pipe, 1, milliseconds) } > 0;
    while running(libc::WNOHANG) {
        if readable(POLL_MILLISECONDS) {
            running(0);
            break;
        }
        if started.elapsed() > limit {
            // SAFETY: the child has not been reaped, so the number is still its own.
            unsafe { libc::kill(child, libc::SIGKILL) };
            running(0);
            return Err(format!("it did not finish in {limit:?}"));
        }
    }
    let mut reply = [0; libc::PIPE_BUF];
    let length = if readable(0) { reader.read(&mut reply).unwrap_or(0) } else { 0 };
    match &reply[..length] {
        b"+" => Ok(()),
        [_, why @ ..] => Err(String::from_utf8_lossy(why).into()),
        [] if libc::WIFSIGNALED(status) => match CRASHES.iter().find(|(signal, _)| *signal == libc::WTERMSIG(status)) {
            Some((_, name)) => Err(format!("it crashed with {name}")),
            None => Err(format!("it was ended by signal {}", libc::WTERMSIG(status))),
        },
        [] => Err("it ended without an answer".into()),
    }
}

/// The child's whole life.
fn answer(mut pipe: PipeWriter, check: impl FnOnce() -> Result<(), String>) -> ! {
    // SAFETY: these calls take plain values. A crash here must reach no crash reporter and leave no core file.
    unsafe {
        libc::setrlimit(libc::RLIMIT_CORE, &libc::rlimit { rlim_cur: 0, rlim_max: 0 });
        for (signal, _) in CRASHES {
            libc::signal(signal, libc::SIG_DFL);
        }
    }
    let reply = match catch_unwind(AssertUnwindSafe(check)) {
        Ok(Ok(())) => "+".into(),
        Ok(Err(why)) => format!("-{why}"),
        Err(_) => "-it panicked".into(),
    };
    let _ = pipe.write_all(&reply.as_bytes()[..reply.len().min(libc::PIPE_BUF)]);
    // SAFETY: leaving at once runs none of the parent's exit handlers.
    unsafe { libc::_exit(0) }
}
