//! Passing for upstream's backend in ollama.
//!
//! Its program has upstream's `ggml_backend_cpu_set_n_threads` and the like built in, and calls them on a backend that
//! it has loaded. They know a CPU backend by its GUID, and write straight into its context.

use crate::types::{AbortCallback, Handle};
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicUsize};

/// That of upstream's CPU backend.
pub static GUID: [u8; 16] = 0xaa67_c743_96e6_a38a_e3af_ea92_36bc_fc89_u128.to_be_bytes();
const UNSET: c_int = c_int::MIN;

/// `struct ggml_backend_cpu_context`.
#[repr(C)]
pub struct Context {
    threads: AtomicI32,
    /// A pool of upstream's kind, and working memory with its size.
    unused: [AtomicUsize; 3],
    abort: AtomicPtr<()>,
    abort_data: AtomicPtr<std::ffi::c_void>,
}

impl Default for Context {
    fn default() -> Self {
        let (unused, abort, abort_data) = Default::default();
        Self { threads: UNSET.into(), unused, abort, abort_data }
    }
}

impl Context {
    /// The number of threads, if it was set since the last call.
    pub fn take_threads(&self) -> Option<c_int> {
        Some(self.threads.swap(UNSET, Relaxed)).filter(|&threads| threads != UNSET)
    }

    /// The callback that may end a graph early, and its argument.
    pub fn abort(&self) -> Option<(AbortCallback, Handle)> {
        // SAFETY: the host writes null or a callback there.
        let callback = unsafe { std::mem::transmute::<*mut (), Option<AbortCallback>>(self.abort.load(Relaxed)) };
        Some((callback?, self.abort_data.load(Relaxed)))
    }
}
