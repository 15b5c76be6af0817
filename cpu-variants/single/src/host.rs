//! The ggml that this library serves.

use crate::{Handle, Served, Variant, choice};
use ggml_fat_platform::{library, say};
use ggml_fat_sys::imports::Symbol;
use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::OnceLock;

/// It follows the line that gives the cause.
pub(crate) const NO_BACKEND: &str = "the program has no CPU backend. Correct the above; or if it was switched, `ggml-fat use PROGRAM --undo` puts its own back";

/// Names the `fn(Variant) -> Option<Served>` with which a library finds its ggml.
#[macro_export]
macro_rules! finds_its_ggml {
    ($serve:path) => {
        #[unsafe(no_mangle)]
        fn serve_with_ggml_fat(variant: $crate::Variant) -> Option<$crate::Served> {
            $serve(variant)
        }
    };
}

// SAFETY: `finds_its_ggml!` defines it with this type.
unsafe extern "Rust" {
    safe fn serve_with_ggml_fat(variant: Variant) -> Option<Served>;
}

/// The ggml that is asking, of which a process may have several. None if it cannot be served, which has then been said.
pub fn asking() -> Option<Served> {
    serve_with_ggml_fat(choice::get()?.variant)
}

/// Above any variant's, so that a host which loads its backends takes this one; or 0, so that it keeps its own.
pub fn score() -> c_int {
    asking().map_or(0, |_| c_int::MAX)
}

/// The registry for the ggml that is asking, or null. The host's log gets the tier, and why it is no higher.
pub fn registry() -> Handle {
    let Some((served, choice)) = asking().zip(choice::get()) else { return ptr::null_mut() };
    let (file, tier) = (library::own_file().unwrap_or_default(), choice.variant.0.tier);
    let reason = choice.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    served.inform(&format!("computing with {tier} in {}{reason}", file.display()));
    served.registry()
}

/// The ggml that first called a function of `ggml-cpu.h`.
pub(crate) fn first() -> Option<Served> {
    static FIRST: OnceLock<Option<Served>> = OnceLock::new();
    *FIRST.get_or_init(asking)
}

/// The same, for the functions that have no way to report a failure.
pub(crate) fn get() -> Served {
    first().unwrap_or_else(|| stop(NO_BACKEND))
}

/// One of the backend's services.
pub(crate) fn service<F: Copy>(symbol: Symbol<F>) -> F {
    let address = NonNull::new(get().service(symbol.c_name()).cast_mut().cast());
    symbol.at(address).unwrap_or_else(|| stop(&format!("the backend has no {}", symbol.name())))
}

/// Ends the process, as ggml does when one of its assertions fails.
pub(crate) fn stop(why: &str) -> ! {
    say::once(why);
    std::process::abort()
}
