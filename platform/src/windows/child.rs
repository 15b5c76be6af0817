//! Starting child processes, talking to them, and telling how they ended.

use super::{launch, snapshot, trial, wide};
use std::cell::Cell;
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsHandle, AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::Path;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{env, ptr};
use windows_sys::Win32::Foundation::{
    ERROR_BROKEN_PIPE, ERROR_IO_PENDING, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED, HANDLE, WAIT_TIMEOUT,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX, ReadFile, SECURITY_ANONYMOUS, WriteFile,
};
use windows_sys::Win32::System::Console::SetConsoleCtrlHandler;
use windows_sys::Win32::System::IO::{CancelIoEx, GetOverlappedResult, OVERLAPPED};
use windows_sys::Win32::System::Pipes::{CreateNamedPipeW, PIPE_REJECT_REMOTE_CLIENTS};
use windows_sys::Win32::System::Threading::{
    INFINITE, ResumeThread, SuspendThread, THREAD_SUSPEND_RESUME, WaitForSingleObject,
};

/// The size of a pipe's buffers, and of the most that is moved at once.
const CHUNK: usize = 1 << 20;

/// One end of a two-way stream between a parent and its child.
pub struct Socket {
    pipe: OwnedHandle,
    /// In milliseconds. Only the parent's end can have one.
    limit: Cell<u32>,
}

impl Socket {
    /// Makes reading and writing fail once they have waited this long.
    pub fn set_limit(&self, limit: Duration) -> io::Result<()> {
        self.limit.set(limit.as_millis().clamp(1, INFINITE.into()) as u32);
        Ok(())
    }

    /// Starts a transfer, and waits until it has ended or has been cancelled. There is one at a time.
    fn transfer(&self, start: impl FnOnce(HANDLE, *mut OVERLAPPED) -> i32) -> io::Result<usize> {
        let (pipe, mut state, mut count) = (self.pipe.as_raw_handle(), OVERLAPPED::default(), 0);
        let failure = || match io::Error::last_os_error() {
            cause if is(&cause, &[ERROR_BROKEN_PIPE, ERROR_NO_DATA, ERROR_PIPE_NOT_CONNECTED]) => {
                io::ErrorKind::BrokenPipe.into()
            }
            cause => cause,
        };
        let refusal = (start(pipe, &raw mut state) == 0).then(failure);
        // SAFETY: the pipe is open, and the transfer has ended before its state and its buffer go.
        unsafe {
            let is_late = match refusal {
                Some(cause) if !is(&cause, &[ERROR_IO_PENDING]) => return Err(cause),
                Some(_) => WaitForSingleObject(pipe, self.limit.get()) == WAIT_TIMEOUT,
                None => false,
            };
            if is_late {
                CancelIoEx(pipe, &raw const state);
            }
            match GetOverlappedResult(pipe, &raw const state, &raw mut count, 1) {
                0 if is_late => Err(io::ErrorKind::TimedOut.into()),
                0 => Err(failure()),
                _ => Ok(count as usize),
            }
        }
    }
}

fn is(error: &io::Error, codes: &[u32]) -> bool {
    error.raw_os_error().is_some_and(|code| codes.contains(&(code as u32)))
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let (start, size) = (buffer.as_mut_ptr(), buffer.len().min(CHUNK) as u32);
        // SAFETY: the buffer has that size, and outlasts the transfer.
        self.transfer(|pipe, state| unsafe { ReadFile(pipe, start, size, ptr::null_mut(), state) })
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let (start, size) = (bytes.as_ptr(), bytes.len().min(CHUNK) as u32);
        // SAFETY: as above.
        self.transfer(|pipe, state| unsafe { WriteFile(pipe, start, size, ptr::null_mut(), state) })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The words that, put before a program, run it on the C library in `folder`. Here every program has the system's.
pub fn with_runtime_in(_folder: &Path) -> Option<Vec<OsString>> {
    None
}

/// The words that start this program again.
pub fn own_command() -> io::Result<Vec<OsString>> {
    Ok(vec![env::current_exe()?.into()])
}

/// Starts a child whose standard input is a socket to us, and whose output cannot get into our report.
pub fn spawn_connected(mut command: Command) -> io::Result<(Child, Socket)> {
    let name = format!(r"\\.\pipe\ggml-fat-{}-{:016x}", std::process::id(), RandomState::new().hash_one(()));
    let (wide, size) = (wide::text(&name).ok_or(io::ErrorKind::InvalidInput)?, CHUNK as u32);
    let access = PIPE_ACCESS_DUPLEX | FILE_FLAG_FIRST_PIPE_INSTANCE | FILE_FLAG_OVERLAPPED;
    // SAFETY: the name is terminated, and the handle is new or invalid. The pipe takes one client, which is the next line.
    let pipe = unsafe {
        let pipe = CreateNamedPipeW(wide.as_ptr(), access, PIPE_REJECT_REMOTE_CLIENTS, 1, size, size, 0, ptr::null());
        HandleOrInvalid::from_raw_handle(pipe).try_into().map_err(|_| io::Error::last_os_error())?
    };
    let theirs = File::options().read(true).write(true).security_qos_flags(SECURITY_ANONYMOUS).open(name)?;
    command.stdin(theirs).stdout(io::stderr());
    Ok((command.spawn()?, Socket { pipe, limit: INFINITE.into() }))
}

/// The child's end of [`spawn_connected`]. From now on the process dies with its parent, even if it hangs.
pub fn parent_socket() -> io::Result<Socket> {
    launch::end_with_parent();
    Ok(Socket { pipe: io::stdin().as_handle().try_clone_to_owned()?, limit: INFINITE.into() })
}

/// Stops or resumes a child.
pub fn set_paused(child: &Child, paused: bool) {
    for thread in snapshot::open_threads(child.id(), THREAD_SUSPEND_RESUME) {
        // SAFETY: the handle is open. The system counts pauses, and one resumption undoes them all.
        unsafe {
            if paused {
                SuspendThread(thread.as_raw_handle());
            } else {
                while (2..u32::MAX).contains(&ResumeThread(thread.as_raw_handle())) {}
            }
        }
    }
}

/// Runs a program to its end. Ctrl-C goes to it alone, so that a server can be stopped and its recording kept.
pub fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    // A child would inherit the flag that ignores it, and inherits no handler.
    unsafe extern "system" fn ignore(_event: u32) -> i32 {
        1
    }
    // SAFETY: the handler does nothing.
    let set = |add| unsafe { SetConsoleCtrlHandler(Some(ignore), add) };
    set(1);
    let status = command.status();
    set(0);
    status
}

/// How a process ended, to follow its name in a sentence.
pub fn ending(status: ExitStatus) -> String {
    let code = status.code().unwrap_or_default();
    trial::crash(code).map_or(format!("exited with status {code}"), |name| format!("crashed with {name}"))
}
