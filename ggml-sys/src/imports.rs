//! Taking functions from a host: by name from a library in the process, or from the linker.

use ggml_fat_platform::library::Library;
use std::ffi::{CStr, c_void};
use std::marker::PhantomData;
use std::ptr::NonNull;

/// Where a function lies, if the host has it.
pub type Address = Option<NonNull<c_void>>;

/// A way of finding a host's functions.
pub trait Symbols: Copy {
    /// The function called `name`. `linked` gives the linker's address for it, and is compiled only where it is called,
    /// so a library that looks functions up by name has no link-time need of ggml.
    fn address(self, name: &CStr, linked: impl FnOnce() -> Address) -> Address;
}

impl<F: Fn(&CStr) -> Address> Symbols for &F {
    fn address(self, name: &CStr, _: impl FnOnce() -> Address) -> Address {
        self(name)
    }
}

impl Symbols for &Library {
    fn address(self, name: &CStr, _: impl FnOnce() -> Address) -> Address {
        Library::address(self, name)
    }
}

/// The ggml that this code is linked with, which need export nothing.
#[derive(Clone, Copy)]
pub struct Linked;

impl Symbols for Linked {
    fn address(self, _: &CStr, linked: impl FnOnce() -> Address) -> Address {
        linked()
    }
}

/// The name of a function whose pointer has the type `F`.
#[derive(Clone, Copy)]
pub struct Symbol<F>(&'static CStr, PhantomData<F>);

impl<F: Copy> Symbol<F> {
    pub(crate) const fn new(terminated: &'static str) -> Self {
        Self(c_name(terminated), PhantomData)
    }

    /// The whole name, as a C string.
    pub const fn c_name(self) -> &'static CStr {
        self.0
    }

    /// The whole name, as a binary's table of exports has it.
    pub const fn name(self) -> &'static str {
        match self.0.to_str() {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }
    }

    /// The function, if a library has it. It may be called only while that library is open.
    pub fn find(self, symbols: impl Symbols) -> Option<F> {
        self.at(symbols.address(self.0, || None))
    }

    /// The function at an address that was found for this name.
    pub fn at(self, address: Address) -> Option<F> {
        // SAFETY: only `declare!` makes symbols, and its types are unsafe function pointers, which need only be not null.
        address.map(|address| unsafe { std::mem::transmute_copy(&address) })
    }
}

pub(crate) const fn c_name(terminated: &'static str) -> &'static CStr {
    match CStr::from_bytes_with_nul(terminated.as_bytes()) {
        Ok(name) => name,
        Err(_) => unreachable!(),
    }
}

/// Defines, under each function's name, its pointer's type and its [`Symbol`].
macro_rules! declare {
    ($($name:ident($($argument:tt)*) $(-> $output:ty)?;)*) => {$(
        #[doc = concat!("The type of `ggml_", stringify!($name), "`.")]
        #[allow(non_camel_case_types, reason = "the names are ggml's")]
        pub type $name = unsafe extern "C" fn($($argument)*) $(-> $output)?;

        #[doc = concat!("`ggml_", stringify!($name), "`.")]
        #[allow(non_upper_case_globals, reason = "the names are ggml's")]
        pub const $name: $crate::imports::Symbol<$name> =
            $crate::imports::Symbol::new(concat!("ggml_", stringify!($name), "\0"));
    )*};
}
pub(crate) use declare;

/// The linker's address for a function. Linking fails without one that is `required`, but not an `optional` one.
#[doc(hidden)]
#[macro_export]
macro_rules! linked {
    (required $name:ident) => {{
        unsafe extern "C" {
            #[link_name = concat!("ggml_", stringify!($name))]
            fn function();
        }
        ::std::ptr::NonNull::new(function as *mut ::std::ffi::c_void)
    }};
    (optional $name:ident) => {
        $crate::if_linked!(concat!("ggml_", stringify!($name)))
    };
}

/// Defines a struct with a field for each of the [functions](crate::function) that are listed. Its `find` takes them from
/// some [`Symbols`], or says which is missing.
///
/// A program that is [`Linked`] with its ggml does not link without them all, unless the struct is marked `optional`.
#[macro_export]
macro_rules! imports {
    ($visibility:vis struct $struct:ident $functions:tt) => {
        $crate::imports!(required $visibility struct $struct $functions);
    };
    ($need:ident $visibility:vis struct $struct:ident { $($name:ident),* $(,)? }) => {
        #[allow(clippy::struct_field_names, reason = "the names are ggml's")]
        $visibility struct $struct {
            $(pub $name: $crate::function::$name,)*
        }

        impl $struct {
            pub fn find(symbols: impl $crate::imports::Symbols) -> Result<Self, String> {
                Ok(Self {$($name: {
                    let symbol = $crate::function::$name;
                    let address = symbols.address(symbol.c_name(), || $crate::linked!($need $name));
                    symbol.at(address).ok_or(concat!("it has no ggml_", stringify!($name)))?
                },)*})
            }
        }
    };
}
