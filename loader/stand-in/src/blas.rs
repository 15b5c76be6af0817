//! Keeping a BLAS backend from taking the large products, which we compute faster.
//!
//! A host gives those to any BLAS device that it knows, so it is handed a BLAS registry that has none.

use ggml_fat_platform::library;
use ggml_fat_single::Handle;
use ggml_fat_sys::stand_in;
use ggml_fat_sys::tables::RegistryTable;
use std::ffi::c_char;
use std::ptr;
use std::sync::OnceLock;

/// Whether this copy of the library lies where a host looks for its BLAS backend.
pub(crate) fn is_named_so() -> bool {
    library::own_name().is_some_and(|file| stand_in::is_backend(&file, "blas"))
}

pub(crate) fn registry() -> Handle {
    static REGISTRY: OnceLock<RegistryTable<(), ()>> = OnceLock::new();
    extern "C" fn get_name((): &()) -> *const c_char {
        c"BLAS".as_ptr()
    }
    extern "C" fn get_device_count((): &()) -> usize {
        0
    }
    extern "C" fn get_device((): &(), _: usize) -> Option<&'static ()> {
        None
    }
    let Some(cpu) = ggml_fat_single::asking() else { return ptr::null_mut() };
    // SAFETY: every registry starts with the version that its host expects.
    let api_version = unsafe { *cpu.registry().cast() };
    let empty =
        || RegistryTable { api_version, get_name, get_device_count, get_device, get_proc_address: None, context: 0 };
    ptr::from_ref(REGISTRY.get_or_init(empty)).cast_mut().cast()
}

/// A host that links its backends lists the CPU's library first, so this is the function that it calls.
#[unsafe(no_mangle)]
extern "C" fn ggml_backend_blas_reg() -> Handle {
    registry()
}
