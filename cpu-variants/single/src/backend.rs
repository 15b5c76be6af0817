//! The backend, its thread pools and NUMA.

use crate::{Handle, Served, host};
use ggml_fat_sys::service;
use ggml_fat_sys::types::AbortCallback;
use std::ffi::c_int;
use std::ptr;

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_cpu_reg() -> Handle {
    let registry = host::registry();
    if registry.is_null() {
        // A host that links this has no other CPU backend, and will stop.
        ggml_fat_platform::say::once(host::NO_BACKEND);
    }
    registry
}

/// There are no tables to fill.
#[unsafe(no_mangle)]
extern "C" fn ggml_cpu_init() {}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_cpu_init() -> Handle {
    host::first().map_or(ptr::null_mut(), Served::new_backend)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_backend_is_cpu(backend: Handle) -> bool {
    // SAFETY: the caller passes null or a backend.
    unsafe { Served::is_ours(backend) }
}

/// Exports each of the backend's services under its name in `ggml-cpu.h`, and gives it a name for this crate.
macro_rules! services {
    ($($export:ident = $own:ident($($name:ident: $type:ty),*) $(-> $output:ty)? = $service:ident;)*) => {$(
        pub(crate) unsafe fn $own($($name: $type),*) $(-> $output)? {
            // SAFETY: the caller vouches for the arguments.
            unsafe { host::service(service::$service)($($name),*) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export($($name: $type),*) $(-> $output)? {
            // SAFETY: as above.
            unsafe { $own($($name),*) }
        }
    )*};
}

services! {
    ggml_backend_cpu_set_n_threads = set_threads(backend: Handle, count: c_int) = backend_set_n_threads;
    ggml_backend_cpu_set_threadpool = set_pool(backend: Handle, pool: Handle) = backend_cpu_set_threadpool;
    ggml_backend_cpu_set_abort_callback =
        set_abort(backend: Handle, callback: Option<AbortCallback>, data: Handle) = backend_set_abort_callback;
    ggml_backend_cpu_set_use_ref = set_reference(backend: Handle, reference: bool) = backend_cpu_set_use_ref;
    ggml_threadpool_new = new_pool(params: Handle) -> Handle = threadpool_new;
    ggml_threadpool_free = free_pool(pool: Handle) = threadpool_free;
    ggml_threadpool_get_n_threads = pool_size(pool: Handle) -> c_int = threadpool_get_n_threads;
    ggml_threadpool_pause = pause_pool(pool: Handle) = threadpool_pause;
    ggml_numa_init = init_numa(strategy: c_int) = backend_cpu_numa_init;
    ggml_is_numa = is_numa() -> bool = backend_cpu_is_numa;
}

/// A paused pool wakes with its next graph.
#[unsafe(no_mangle)]
extern "C" fn ggml_threadpool_resume(_pool: Handle) {}
