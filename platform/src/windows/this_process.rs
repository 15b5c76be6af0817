//! The process that this code runs in, which may be another program's.

use super::{library, wide};
use std::ffi::{CStr, OsString, c_int};
use windows_sys::Win32::System::LibraryLoader::{GetModuleHandleW, GetProcAddress};

/// Always 0, since no process is forked here.
pub fn forks() -> usize {
    0
}

/// Has `function` called when the program exits through one of the system's C runtimes.
///
/// A DLL's own list is run under the loader's lock, after the other threads were killed. So this uses the program's,
/// and keeps the code loaded for it.
pub fn at_exit(function: extern "C" fn()) {
    const LISTS: [(&str, &CStr); 2] = [("ucrtbase.dll", c"_crt_atexit"), ("msvcrt.dll", c"atexit")];
    library::stay_loaded();
    for (runtime, name) in LISTS {
        // SAFETY: the names are terminated, and that is the type of both functions.
        unsafe {
            let module =
                wide::text(runtime).map(|runtime| GetModuleHandleW(runtime.as_ptr())).filter(|it| !it.is_null());
            if let Some(add) = module.and_then(|module| GetProcAddress(module, name.as_ptr().cast())) {
                std::mem::transmute::<unsafe extern "system" fn() -> isize, extern "C" fn(extern "C" fn()) -> c_int>(
                    add,
                )(function);
            }
        }
    }
}

/// A variable that names code to run. An elevated program does not get its caller's variables.
pub fn trusted_variable(name: &str) -> Option<OsString> {
    std::env::var_os(name)
}
