//! The process that this code runs in, which may be another program's.

use std::ffi::OsString;

/// Has `function` called when the process exits, or when the library that holds this code is unloaded.
pub fn at_exit(function: extern "C" fn()) {
    // SAFETY: glibc calls the function before it unmaps the library that registered it.
    unsafe { libc::atexit(function) };
}

/// A variable that names code to run. A set-user-ID program must not take that from its caller.
pub fn trusted_variable(name: &str) -> Option<OsString> {
    // SAFETY: the call has no preconditions.
    std::env::var_os(name).filter(|_| unsafe { libc::getauxval(libc::AT_SECURE) } == 0)
}
