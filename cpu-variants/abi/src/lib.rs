//! The C boundary of a variant: ggml's backend interface and `ggml_fat_api`.
//!
//! Everything here is compiled once, for the architecture's baseline. A variant's crate is one call of [`variant!`],
//! which names the three exported functions and links that tier's kernels. The library of every tier is built on
//! [`Variant`] and [`Served`].

mod fat_api;
mod ggml;
mod plans;
mod record;
mod score;
#[cfg(test)]
mod tests;

use ggml_fat_platform::{library, say};
use ggml_fat_tiers::with_default_float_mode;
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

pub use ggml::Served;
pub use ggml_fat_kernels::compiled::Compiled;
pub use ggml_fat_sys::api::Api;

/// The ggml-fat release.
const RELEASE: &std::ffi::CStr =
    match std::ffi::CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(release) => release,
        Err(_) => unreachable!(),
    };

const NO_GGML: &str = "ggml_backend_init was called, but no library in the process exports ggml's functions";

/// Makes the crate the variant of the tier whose crate of kernels is named.
#[macro_export]
macro_rules! variant {
    ($tier:ident) => {
        static VARIANT: $crate::Variant = $crate::Variant(&$tier::KERNELS);

        /// The tier's rank, or 0 if this library must not be used here.
        #[unsafe(no_mangle)]
        pub extern "C" fn ggml_backend_score() -> ::std::ffi::c_int {
            VARIANT.score()
        }

        /// The backend's registration for ggml, or null.
        #[unsafe(no_mangle)]
        pub extern "C" fn ggml_backend_init() -> *mut ::std::ffi::c_void {
            VARIANT.init()
        }

        /// The function table that runs the engine with no ggml, or null.
        #[unsafe(no_mangle)]
        pub extern "C" fn ggml_fat_api(version: u32) -> *const $crate::Api {
            VARIANT.api(version)
        }
    };
}

/// All that differs between variants. A library has one: the first to be initialised is kept.
#[derive(Clone, Copy)]
pub struct Variant(pub &'static Compiled);

impl Variant {
    /// Implements `ggml_backend_score`.
    pub fn score(self) -> c_int {
        guarded(0, || score::score(self.0.tier))
    }

    /// Implements `ggml_backend_init`.
    pub fn init(self) -> *mut c_void {
        self.serve_asking().map_or(ptr::null_mut(), Served::registry)
    }

    /// Serves the ggml that is asking, among the libraries in the process, or says why it cannot.
    pub fn serve_asking(self) -> Option<Served> {
        self.serve(|| ggml::Host::asking()?.ok_or_else(|| NO_GGML.to_owned()))
    }

    /// Serves the ggml that this code is linked with, or says why it cannot. Only a crate that calls this needs ggml's
    /// functions when it is linked.
    #[inline(always)]
    pub fn serve_linked(self) -> Option<Served> {
        self.serve(|| ggml::Host::new(ggml::Linked))
    }

    fn serve(self, find: fn() -> Result<ggml::Host, String>) -> Option<Served> {
        guarded(None, || {
            let kernels = (self.0.kernels)()?;
            let host = find().inspect_err(|refusal| say::once(refusal)).ok()?;
            if let Some(warning) = host.warning() {
                say::once(&warning);
            }
            // A host may close the variant while its threads run.
            library::stay_loaded();
            Some(Served::new(host, self.0.tier, kernels))
        })
    }

    /// Implements `ggml_fat_api`.
    pub fn api(self, version: u32) -> *const Api {
        guarded(None, || fat_api::table(self, version)).map_or(ptr::null(), ptr::from_ref)
    }
}

/// Keeps a panic from reaching a C caller, and the caller's floating-point mode from reaching us. Our threads start
/// in here, and inherit the mode.
fn guarded<T>(fallback: T, work: impl FnOnce() -> T) -> T {
    with_default_float_mode(|| catch_unwind(AssertUnwindSafe(work)).unwrap_or(fallback))
}
