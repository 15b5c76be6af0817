//! The C boundary of a variant: ggml's backend interface and `ggml_fat_api`.
//!
//! Everything here is compiled once, for the architecture's baseline. A variant's crate is one call of [`variant!`],
//! which names the three exported functions and instantiates that tier's kernels.

mod fat_api;
mod ggml;
mod plans;
mod record;
mod score;
#[cfg(test)]
mod tests;

use ggml_fat_kernels::{Equipped, Kernels};
use ggml_fat_platform::{library, say};
use ggml_fat_tiers::{Tier, Token, with_default_float_mode};
use std::ffi::{c_int, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr;

pub use ggml_fat_api::Api;
pub use ggml_fat_tiers::table;

/// The ggml-fat release.
const RELEASE: &std::ffi::CStr =
    match std::ffi::CStr::from_bytes_with_nul(concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes()) {
        Ok(release) => release,
        Err(_) => unreachable!(),
    };

const NO_GGML: &str = "ggml_backend_init was called, but no library in the process exports ggml's functions";

/// Makes the crate the variant of the tier whose token in [`table`] is named.
#[macro_export]
macro_rules! variant {
    ($token:ident) => {
        const VARIANT: $crate::Variant = $crate::Variant::of::<$crate::table::$token>();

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
pub struct Variant {
    tier: &'static Tier,
    /// The kernels, if this CPU runs them.
    kernels: fn() -> Option<&'static dyn Kernels>,
}

impl Variant {
    /// The variant of a tier.
    pub const fn of<T: Token + Equipped>() -> Self {
        Self { tier: T::TIER, kernels: || T::detect().map(ggml_fat_kernels::for_tier) }
    }

    /// Implements `ggml_backend_score`.
    pub fn score(self) -> c_int {
        guarded(0, || score::score(self.tier))
    }

    /// Implements `ggml_backend_init`.
    pub fn init(self) -> *mut c_void {
        guarded(None, || {
            let kernels = (self.kernels)()?;
            let host = ggml::Host::asking().and_then(|host| host.ok_or_else(|| NO_GGML.to_owned()));
            let host = host.inspect_err(|refusal| say::once(refusal)).ok()?;
            if let Some(warning) = host.warning() {
                say::once(&warning);
            }
            // A host may close the variant while its threads run.
            library::stay_loaded();
            Some(ggml::register(host, self.tier, kernels))
        })
        .unwrap_or(ptr::null_mut())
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
