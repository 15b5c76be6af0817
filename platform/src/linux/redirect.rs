//! Giving a program another library in place of one that it loads, with no file changed.
//!
//! This is glibc's audit interface. The library that answers is loaded twice: once apart from the program, to answer,
//! and once as what the program asked for.

use crate::{c_path, library};
use std::ffi::{CStr, CString, OsString, c_char, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::{env, io, ptr};

/// Whether the system can.
pub const IS_POSSIBLE: bool = true;

const VARIABLE: &str = "LD_AUDIT";
/// glibc passes over a longer path in silence.
const MAX_PATH: usize = 254;
/// `LA_SER_ORIG`: the name is as the program gave it, and no folder has been searched yet.
const AS_ASKED: c_uint = 1;

/// What becomes of a library that a program asks for.
pub enum Answer {
    /// It is loaded.
    Allow,
    /// Loading it fails.
    Refuse,
    /// The library that answers is loaded in its place.
    ThisLibrary,
}

/// Has `library`, which uses [`answer_loads!`](crate::answer_loads), answer for `command` and all that it starts.
pub fn through(library: &Path, command: &mut Command) -> io::Result<()> {
    let mut list = OsString::from(std::path::absolute(library)?);
    if list.len() > MAX_PATH || list.as_bytes().contains(&b':') {
        return Err(io::Error::other(format!("its path must have no colon, and at most {MAX_PATH} bytes")));
    }
    if let Some(others) = env::var_os(VARIABLE).filter(|others| !others.is_empty()) {
        list.extend([":".as_ref(), others.as_os_str()]);
    }
    command.env(VARIABLE, list);
    Ok(())
}

/// Whether the system would ignore [`through`] for this program, because it gains rights when it starts.
pub fn is_ignored_by(program: &Path) -> bool {
    use std::os::unix::fs::MetadataExt;
    // SAFETY: these only read.
    let (user, group) = unsafe { (libc::getuid(), libc::getgid()) };
    program.metadata().is_ok_and(|file| {
        file.mode() & libc::S_ISUID != 0 && file.uid() != user
            || file.mode() & libc::S_ISGID != 0 && file.gid() != group
    })
}

/// Makes a shared library answer, with a `fn(&Path) -> Answer`, for the programs that are started [`through`] it.
#[macro_export]
macro_rules! answer_loads {
    ($answer:path) => {
        #[unsafe(no_mangle)]
        extern "C" fn la_version(newest: ::std::ffi::c_uint) -> ::std::ffi::c_uint {
            // Searching is the same in both versions. On Arm, a glibc that has the second refuses the first.
            newest.min(2)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn la_objsearch(
            name: *const ::std::ffi::c_char,
            _asker: *mut usize,
            stage: ::std::ffi::c_uint,
        ) -> *const ::std::ffi::c_char {
            // SAFETY: the linker passes a C string.
            unsafe { $crate::redirect::search(name, stage, $answer) }
        }
    };
}

/// # Safety
/// `name` is a C string.
#[doc(hidden)]
pub unsafe fn search(name: *const c_char, stage: c_uint, answer: fn(&Path) -> Answer) -> *const c_char {
    static OWN: OnceLock<Option<CString>> = OnceLock::new();
    if stage != AS_ASKED {
        return name;
    }
    // SAFETY: the caller's promise.
    match answer(&c_path::decode(unsafe { CStr::from_ptr(name) })) {
        Answer::Allow => name,
        Answer::Refuse => ptr::null(),
        Answer::ThisLibrary => {
            OWN.get_or_init(|| c_path::encode(&library::own_name()?)).as_ref().map_or(ptr::null(), |own| own.as_ptr())
        }
    }
}

/// Has a shared library call a `fn()` as soon as it is loaded.
#[macro_export]
macro_rules! on_load {
    ($function:path) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static ON_LOAD: extern "C" fn() = {
            extern "C" fn call() {
                $function();
            }
            call
        };
    };
}
