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
const TUNABLES: &str = "GLIBC_TUNABLES";
/// For the libraries of the programs that a launcher starts. jemalloc takes under 3 KiB. Each thread's stack pays for it.
const SPARE_ROOM: u64 = 8 << 10;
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

/// Has `library`, which uses [`answer_loads!`](crate::answer_loads), answer for `command` and all that it starts. The
/// libraries that the program starts with have `thread_local_bytes` of thread-local variables.
pub fn through(library: &Path, command: &mut Command, thread_local_bytes: u64) -> io::Result<()> {
    let mut list = OsString::from(std::path::absolute(library)?);
    if list.len() > MAX_PATH || list.as_bytes().contains(&b':') {
        return Err(io::Error::other(format!("its path must have no colon, and at most {MAX_PATH} bytes")));
    }
    if let Some(others) = env::var_os(VARIABLE).filter(|others| !others.is_empty()) {
        list.extend([":".as_ref(), others.as_os_str()]);
    }
    let tunables = with_room(&env::var(TUNABLES).unwrap_or_default(), thread_local_bytes.saturating_add(SPARE_ROOM));
    command.env(VARIABLE, list).env(TUNABLES, tunables);
    Ok(())
}

/// With an auditor, glibc sizes the block of thread-local variables before it has seen the program's libraries. One that
/// must have its variables in that block, as jemalloc must, then stops the program unless there is room to spare.
fn with_room(tunables: &str, bytes: u64) -> String {
    const ROOM: &str = "glibc.rtld.optional_static_tls=";
    let (given, mut others): (Vec<_>, Vec<_>) = tunables.split(':').partition(|tunable| tunable.starts_with(ROOM));
    let number = |text: &str| text.strip_prefix("0x").map_or(text.parse(), |digits| u64::from_str_radix(digits, 16));
    let given = given.last().and_then(|tunable| number(&tunable[ROOM.len()..]).ok()).unwrap_or(0);
    let room = format!("{ROOM}{}", given.max(bytes));
    others.retain(|tunable| !tunable.is_empty());
    others.push(&room);
    others.join(":")
}

/// Keeps a command that a served program starts from being served, or having anything preloaded.
pub fn exempt(command: &mut Command) -> &mut Command {
    command.env_remove(VARIABLE).env_remove("LD_PRELOAD")
}

/// Why the system would ignore [`through`] for this program, if it would: it gains rights when it starts.
pub fn why_ignored_by(program: &Path) -> Option<&'static str> {
    use std::os::unix::fs::MetadataExt;
    let (file, path) = (program.metadata().ok()?, c_path::encode(program)?);
    // SAFETY: these only read. The names are C strings, and with no buffer only the attribute's size is given.
    let (user, group, capabilities) = unsafe {
        (
            libc::getuid(),
            libc::getgid(),
            libc::getxattr(path.as_ptr(), c"security.capability".as_ptr(), ptr::null_mut(), 0),
        )
    };
    if file.mode() & libc::S_ISUID != 0 && file.uid() != user {
        Some("is setuid")
    } else if file.mode() & libc::S_ISGID != 0 && file.gid() != group {
        Some("is setgid")
    } else {
        // Root has every capability already.
        (capabilities > 0 && user != 0).then_some("has file capabilities")
    }
}

/// Makes a shared library answer, for the programs that are started [`through`] it. It takes a
/// `fn(wanted: &Path, asker: &Path) -> Answer`; the asker is a library, or empty for the program.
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
            asker: &&$crate::allocator::LinkMap,
            stage: ::std::ffi::c_uint,
        ) -> *const ::std::ffi::c_char {
            // SAFETY: the linker passes a C string, and a cookie that is the address of the asker's description.
            unsafe { $crate::redirect::search(name, asker.name, stage, $answer) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn la_objopen(
            library: &$crate::allocator::LinkMap,
            _: isize,
            _: usize,
        ) -> ::std::ffi::c_uint {
            // SAFETY: the linker has mapped it, and relocates it later.
            unsafe { $crate::allocator::note_library(library) };
            0
        }

        #[unsafe(no_mangle)]
        extern "C" fn la_activity(_cookie: usize, activity: ::std::ffi::c_uint) {
            $crate::allocator::note_activity(activity);
        }
    };
}

/// # Safety
/// `name` and `asker` are C strings.
#[doc(hidden)]
pub unsafe fn search(
    name: *const c_char,
    asker: *const c_char,
    stage: c_uint,
    answer: fn(&Path, &Path) -> Answer,
) -> *const c_char {
    static OWN: OnceLock<Option<CString>> = OnceLock::new();
    if stage != AS_ASKED {
        return name;
    }
    // SAFETY: the caller's promise.
    let [wanted, asker] = [name, asker].map(|text| c_path::decode(unsafe { CStr::from_ptr(text) }));
    match answer(&wanted, &asker) {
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

#[cfg(test)]
mod tests {
    use super::with_room;

    #[test]
    fn the_users_tunables_stay_and_so_does_more_room() {
        assert_eq!(with_room("", 9), "glibc.rtld.optional_static_tls=9");
        assert_eq!(with_room("glibc.rtld.optional_static_tls=0x10:a=1", 9), "a=1:glibc.rtld.optional_static_tls=16");
        assert_eq!(with_room("a=1:glibc.rtld.optional_static_tls=2", 9), "a=1:glibc.rtld.optional_static_tls=9");
    }
}
