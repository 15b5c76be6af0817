//! The process that this code runs in, which may be another program's.

use std::ffi::OsString;
use std::sync::Once;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// A number that is different in a child that `fork` makes after this call. Reading it is no call of the system.
pub fn forks() -> usize {
    static FORKS: AtomicUsize = AtomicUsize::new(0);
    static WATCHING: Once = Once::new();
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: glibc forgets the function before it unmaps the library that registered it.
    WATCHING.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
    FORKS.load(Relaxed)
}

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
