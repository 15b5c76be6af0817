//! Keeping a BLAS backend from taking the large products, which we compute faster.
//!
//! A host gives those to any BLAS device that it knows, so it is handed a BLAS registry that has none.

use ggml_fat_loader::stand_in;
use ggml_fat_platform::library;
use ggml_fat_single::Handle;
use std::ffi::{c_char, c_int};
use std::ptr;
use std::sync::OnceLock;

/// `struct ggml_backend_reg`.
#[repr(C)]
struct Registry {
    api_version: c_int,
    get_name: extern "C" fn(Handle) -> *const c_char,
    get_device_count: extern "C" fn(Handle) -> usize,
    get_device: extern "C" fn(Handle, usize) -> Handle,
    get_proc_address: usize,
    context: usize,
}

/// Whether this copy of the library lies where a host looks for its BLAS backend.
pub(crate) fn is_named_so() -> bool {
    library::own_name().is_some_and(|file| stand_in::is_backend(&file, "blas"))
}

pub(crate) fn registry() -> Handle {
    static REGISTRY: OnceLock<Registry> = OnceLock::new();
    extern "C" fn get_name(_: Handle) -> *const c_char {
        c"BLAS".as_ptr()
    }
    extern "C" fn get_device_count(_: Handle) -> usize {
        0
    }
    extern "C" fn get_device(_: Handle, _: usize) -> Handle {
        ptr::null_mut()
    }
    let Some(cpu) = ggml_fat_single::asking() else { return ptr::null_mut() };
    // SAFETY: every registry starts with the version that its host expects.
    let api_version = unsafe { *cpu.registry().cast() };
    let empty = || Registry { api_version, get_name, get_device_count, get_device, get_proc_address: 0, context: 0 };
    ptr::from_ref(REGISTRY.get_or_init(empty)).cast_mut().cast()
}

/// A host that links its backends lists the CPU's library first, so this is the function that it calls.
#[unsafe(no_mangle)]
extern "C" fn ggml_backend_blas_reg() -> Handle {
    registry()
}
