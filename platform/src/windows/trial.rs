//! Running a check on a file in another process, so that a crash ends only that.
//!
//! Windows cannot fork. If this code is in a program, the program is started again, and does the check before its
//! `main`. If it is in a DLL, the system's `rundll32` calls it. Neither holds the loader's lock then.

use super::library::{self, Library};
use super::wide;
use std::io::{self, Read, Write};
use std::os::windows::io::AsRawHandle;
use std::os::windows::process::CommandExt;
use std::panic::catch_unwind;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, ptr};
use windows_sys::Win32::Foundation as status;
use windows_sys::Win32::System::Diagnostics::Debug::{
    EXCEPTION_POINTERS, SEM_FAILCRITICALERRORS, SEM_NOGPFAULTERRORBOX, SetErrorMode, SetUnhandledExceptionFilter,
};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};
use windows_sys::Win32::System::SystemInformation::GetSystemDirectoryW;
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, GetCurrentProcess, TerminateProcess, WaitForSingleObject,
};

/// Holds the file, in the child.
const VARIABLE: &str = "GGML_FAT_TRIAL";
/// Starts the answer, after whatever the file printed.
const MARK: &str = "ggml-fat-trial";
/// No more is written, so that the child never waits for its reader.
const MAX_REPLY: usize = 2048;

/// Defines `fn $name(limit, file)`, which runs `$check(file)` in a child and gives its answer, or how it died. A
/// program or library may have one.
#[macro_export]
macro_rules! trial {
    ($name:ident = $check:path) => {
        fn $name(limit: ::std::time::Duration, file: &::std::path::Path) -> Result<(), String> {
            #[unsafe(no_mangle)]
            extern "system" fn ggml_fat_trial(_: usize, _: usize, _: usize, _: i32) {
                $crate::trial::serve($check);
            }
            extern "C" fn before_main() {
                if $crate::trial::is_in_program() {
                    $crate::trial::serve($check);
                }
            }
            // It sorts before the program's own constructors.
            #[used]
            #[unsafe(link_section = ".CRT$XCB")]
            static BEFORE_MAIN: extern "C" fn() = before_main;
            // A linker takes from a static library only what is referred to.
            ::std::hint::black_box((&BEFORE_MAIN, ggml_fat_trial as extern "system" fn(_, _, _, _)));
            $crate::trial::in_child(limit, file)
        }
    };
}

#[doc(hidden)]
pub fn is_in_program() -> bool {
    unsafe extern "C" {
        /// The linker puts this at the start of the image.
        static __ImageBase: u8;
    }
    // SAFETY: null asks for the program.
    ptr::eq(unsafe { GetModuleHandleW(ptr::null()) }.cast_const().cast(), &raw const __ImageBase)
}

fn command() -> io::Result<Command> {
    let (own, file) = Library::own().zip(library::own_name()).ok_or(io::ErrorKind::NotFound)?;
    if is_in_program() {
        return Ok(Command::new(file));
    }
    // SAFETY: the library is open, and the name is terminated.
    if unsafe { GetProcAddress(own.handle(), c"ggml_fat_trial".as_ptr().cast()) }.is_none() {
        return Err(io::Error::other(format!("{} does not export ggml_fat_trial", file.display())));
    }
    // SAFETY: the size is the buffer's own.
    let system = wide::filled(|buffer, size| unsafe { GetSystemDirectoryW(buffer, size) });
    let mut command = Command::new(system.ok_or(io::ErrorKind::NotFound)?.join("rundll32.exe"));
    command.raw_arg([r#"""#.as_ref(), file.as_os_str(), r#"",ggml_fat_trial"#.as_ref()].join("".as_ref()));
    Ok(command)
}

#[doc(hidden)]
pub fn in_child(limit: Duration, file: &Path) -> Result<(), String> {
    let start = || {
        let mut command = command()?;
        command.env(VARIABLE, std::path::absolute(file)?).creation_flags(CREATE_NO_WINDOW);
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()
    };
    let mut child = start().map_err(|cause| format!("no child process could be started: {cause}"))?;
    let milliseconds = limit.as_millis().min(i32::MAX as u128) as u32;
    // SAFETY: the handle is open.
    let is_late = unsafe { WaitForSingleObject(child.as_raw_handle(), milliseconds) } == status::WAIT_TIMEOUT;
    child.kill().ok();
    let code = child.wait().ok().and_then(|ending| ending.code()).unwrap_or_default();
    if is_late {
        return Err(format!("it did not finish in {limit:?}"));
    }
    let mut output = Vec::new();
    child.stdout.take().map(|mut pipe| pipe.read_to_end(&mut output));
    match String::from_utf8_lossy(&output).rsplit_once(MARK).and_then(|(_, reply)| reply.split_at_checked(1)) {
        Some(("+", _)) => Ok(()),
        Some((_, why)) => Err(why.into()),
        None => Err(crash(code).map_or("it ended without an answer".into(), |name| format!("it crashed with {name}"))),
    }
}

/// The exception that an exit code stands for, if it is one.
pub(super) fn crash(code: i32) -> Option<String> {
    let name = match code {
        status::STATUS_ILLEGAL_INSTRUCTION => "an illegal instruction",
        status::STATUS_ACCESS_VIOLATION => "an access violation",
        status::STATUS_STACK_OVERFLOW => "a stack overflow",
        status::STATUS_STACK_BUFFER_OVERRUN => "an abort",
        status::STATUS_INTEGER_DIVIDE_BY_ZERO => "a division by zero",
        _ if code as u32 >> 28 == 0xc => return Some(format!("exception {code:#x}")),
        _ => return None,
    };
    Some(name.into())
}

/// From now on a crash ends this process at once, and reaches no dialog, debugger or crash reporter.
pub(super) fn crash_quietly() {
    unsafe extern "system" fn end(exception: *const EXCEPTION_POINTERS) -> i32 {
        // SAFETY: the system passes the exception's record.
        unsafe { TerminateProcess(GetCurrentProcess(), (*(*exception).ExceptionRecord).ExceptionCode as u32) }
    }
    // SAFETY: these take plain values.
    unsafe {
        SetErrorMode(SEM_FAILCRITICALERRORS | SEM_NOGPFAULTERRORBOX);
        SetUnhandledExceptionFilter(Some(end));
    }
}

/// The child's whole life. In any other process it returns.
#[doc(hidden)]
pub fn serve(check: fn(&Path) -> Result<(), String>) {
    let Some(file) = env::var_os(VARIABLE) else { return };
    crash_quietly();
    let reply = match catch_unwind(|| check(file.as_ref())).unwrap_or_else(|_| Err("it panicked".into())) {
        Ok(()) => format!("{MARK}+"),
        Err(why) => format!("{MARK}-{why}"),
    };
    let mut output = io::stdout();
    output.write_all(&reply.as_bytes()[..reply.len().min(MAX_REPLY)]).and_then(|()| output.flush()).ok();
    // SAFETY: leaving at once runs none of the program's exit handlers.
    unsafe { TerminateProcess(GetCurrentProcess(), 0) };
}
