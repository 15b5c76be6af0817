//! The functions that a CPU backend offers through `ggml_backend_reg_get_proc_address`, named as in
//! [`function`](crate::function).

use crate::imports::declare;
use crate::types::{AbortCallback, Feature, Handle};
use std::ffi::c_int;

declare! {
    backend_get_features(Handle) -> *const Feature;
    backend_dev_get_extra_bufts(Handle) -> *const Handle;
    backend_set_n_threads(Handle, c_int);
    backend_set_abort_callback(Handle, Option<AbortCallback>, Handle);
    backend_cpu_set_threadpool(Handle, Handle);
    backend_cpu_set_use_ref(Handle, bool);
    backend_cpu_numa_init(c_int);
    backend_cpu_is_numa() -> bool;
    threadpool_new(Handle) -> Handle;
    threadpool_free(Handle);
    threadpool_get_n_threads(Handle) -> c_int;
    threadpool_pause(Handle);
}
