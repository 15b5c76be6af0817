//! Taking functions from a host: by name from a library in the process, or from the linker.

use std::ffi::{CStr, c_void};
use std::ptr::NonNull;

/// Where a function lies, if the host has it.
pub(crate) type Address = Option<NonNull<c_void>>;

/// A way of finding a host's functions.
pub(crate) trait Symbols: Copy {
    /// The function called `name`. `linked` gives the linker's address for it, and is compiled only where it is called,
    /// so a library that looks functions up by name has no link-time need of ggml.
    fn address(self, name: &CStr, linked: impl FnOnce() -> Address) -> Address;
}

impl<F: Fn(&CStr) -> Address> Symbols for &F {
    fn address(self, name: &CStr, _: impl FnOnce() -> Address) -> Address {
        self(name)
    }
}

/// The ggml that this code is linked with, which need export nothing.
#[derive(Clone, Copy)]
pub(crate) struct Linked;

impl Symbols for Linked {
    fn address(self, _: &CStr, linked: impl FnOnce() -> Address) -> Address {
        linked()
    }
}

/// Finds a function, named without `ggml_`. Linking fails without one that is `required`, but not an `optional` one.
macro_rules! import {
    (required $symbols:expr, $name:ident) => {
        $symbols.address(import!(name $name), || {
            unsafe extern "C" {
                #[link_name = concat!("ggml_", stringify!($name))]
                fn function();
            }
            ::std::ptr::NonNull::new(function as *mut ::std::ffi::c_void)
        })
    };
    (optional $symbols:expr, $name:ident) => {
        $symbols.address(import!(name $name), || ggml_fat_platform::if_linked!(concat!("ggml_", stringify!($name))))
    };
    (name $name:ident) => {
        const {
            match ::std::ffi::CStr::from_bytes_with_nul(concat!("ggml_", stringify!($name), "\0").as_bytes()) {
                Ok(name) => name,
                Err(_) => unreachable!(),
            }
        }
    };
}

/// Defines a struct of the host's functions. A field is named as its symbol is, without `ggml_`. Every ggml that we
/// serve must have them all, unless the struct is `optional`.
macro_rules! imports {
    ($struct:ident $functions:tt) => {
        imports!(required $struct $functions);
    };
    ($need:ident $struct:ident { $($name:ident: fn($($argument:tt)*) $(-> $output:ty)?;)* }) => {
        #[allow(clippy::struct_field_names, reason = "the names are ggml's")]
        pub(super) struct $struct {
            $(pub $name: unsafe extern "C" fn($($argument)*) $(-> $output)?,)*
        }

        impl $struct {
            pub fn find(symbols: impl $crate::ggml::imports::Symbols) -> Result<Self, String> {
                use $crate::ggml::imports::import;
                Ok(Self {$($name: {
                    let address = import!($need symbols, $name).ok_or(concat!("it has no ggml_", stringify!($name)))?;
                    // SAFETY: the function has had this signature in every version that we serve.
                    unsafe { ::std::mem::transmute::<*mut ::std::ffi::c_void, unsafe extern "C" fn($($argument)*) $(-> $output)?>(address.as_ptr()) }
                },)*})
            }
        }
    };
}

/// Defines a constant for the name of each function whose presence tells hosts apart, and `exports`, which says whether
/// a host has one of them.
macro_rules! markers {
    ($($(#[$doc:meta])* $constant:ident = $name:ident;)*) => {
        $($(#[$doc])* const $constant: &::std::ffi::CStr = import!(name $name);)*

        pub(super) fn exports(symbols: impl $crate::ggml::imports::Symbols, marker: &::std::ffi::CStr) -> bool {
            $(marker == $constant && import!(optional symbols, $name).is_some())||*
        }
    };
}

pub(super) use {import, imports, markers};
