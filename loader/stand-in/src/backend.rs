//! The backend, its thread pools and NUMA.

use crate::host::{Chosen, Host};
use crate::{Handle, blas};
use std::ffi::c_int;
use std::ptr;

/// Above any variant's, so that a host which loads its backends takes this one. If the variants refuse the host, it
/// is 0, and the host keeps its own.
#[unsafe(no_mangle)]
extern "C" fn ggml_backend_score() -> c_int {
    if Chosen::get().is_some_and(Chosen::serves) { c_int::MAX } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_init() -> Handle {
    if blas::is_named_so() { blas::registry() } else { registry() }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_cpu_reg() -> Handle {
    registry()
}

fn registry() -> Handle {
    static ANNOUNCED: std::sync::Once = std::sync::Once::new();
    let Some(chosen) = Chosen::get() else { return ptr::null_mut() };
    let registry = chosen.registry();
    if !registry.is_null() {
        ANNOUNCED.call_once(|| chosen.announce());
    }
    registry
}

/// The variants have no tables to fill.
#[unsafe(no_mangle)]
extern "C" fn ggml_cpu_init() {}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_cpu_init() -> Handle {
    Host::find().map_or(ptr::null_mut(), Host::new_backend)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_backend_is_cpu(backend: Handle) -> bool {
    Host::find().filter(|_| !backend.is_null()).is_some_and(|Host { call, registry }| {
        // SAFETY: the caller passes a backend.
        let device = unsafe { (call.backend_get_device)(backend) };
        // SAFETY: the device is the backend's.
        !device.is_null() && unsafe { (call.backend_dev_backend_reg)(device) } == *registry
    })
}

/// Exports each of the variant's services under its name in `ggml-cpu.h`, and gives it a name for this crate.
macro_rules! services {
    ($($export:ident = $own:ident($($name:ident: $type:ty),*) $(-> $output:ty)? = $service:literal;)*) => {$(
        pub(crate) unsafe fn $own($($name: $type),*) $(-> $output)? {
            // SAFETY: the service has this type, and the caller vouches for the arguments.
            unsafe { Host::get().service::<unsafe extern "C" fn($($type),*) $(-> $output)?>($service)($($name),*) }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $export($($name: $type),*) $(-> $output)? {
            // SAFETY: as above.
            unsafe { $own($($name),*) }
        }
    )*};
}

services! {
    ggml_backend_cpu_set_n_threads = set_threads(backend: Handle, count: c_int) = c"ggml_backend_set_n_threads";
    ggml_backend_cpu_set_threadpool = set_pool(backend: Handle, pool: Handle) = c"ggml_backend_cpu_set_threadpool";
    ggml_backend_cpu_set_abort_callback =
        set_abort(backend: Handle, callback: Handle, data: Handle) = c"ggml_backend_set_abort_callback";
    ggml_backend_cpu_set_use_ref = set_reference(backend: Handle, reference: bool) = c"ggml_backend_cpu_set_use_ref";
    ggml_threadpool_new = new_pool(params: Handle) -> Handle = c"ggml_threadpool_new";
    ggml_threadpool_free = free_pool(pool: Handle) = c"ggml_threadpool_free";
    ggml_threadpool_pause = pause_pool(pool: Handle) = c"ggml_threadpool_pause";
    ggml_numa_init = init_numa(strategy: c_int) = c"ggml_backend_cpu_numa_init";
    ggml_is_numa = is_numa() -> bool = c"ggml_backend_cpu_is_numa";
}

/// A paused pool wakes with its next graph.
#[unsafe(no_mangle)]
extern "C" fn ggml_threadpool_resume(_pool: Handle) {}
