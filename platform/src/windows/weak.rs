//! Referring to a function that the program may not have.

use super::library::Library;
use std::ffi::{CString, c_void};
use std::ptr::NonNull;

/// The address of the function whose name is given, if the linker found one. Linking succeeds either way.
#[macro_export]
macro_rules! if_linked {
    ($name:expr) => {{
        let address: *mut ::std::ffi::c_void;
        // SAFETY: it loads a constant, which is 0 for a weak symbol that nothing defines.
        unsafe {
            ::std::arch::asm!(
                concat!(".weak ", $name),
                concat!("movabs {}, offset ", $name),
                out(reg) address,
                options(nostack, nomem),
            );
        }
        ::std::ptr::NonNull::new(address).or_else(|| $crate::weak::imported($name))
    }};
}

/// The linker imports nothing from a DLL for a weak symbol, so the DLLs that this code needs are asked.
#[doc(hidden)]
pub fn imported(name: &str) -> Option<NonNull<c_void>> {
    Library::own()?.address(&CString::new(name).ok()?)
}
