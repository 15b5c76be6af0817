//! A shared library that holds every tier, and takes the place of ggml's CPU backend. It needs no file beside it.
//!
//! | A host that | Meets it as |
//! |---|---|
//! | links its CPU backend | That library, with all of `ggml-cpu.h` |
//! | loads its backends | One more variant, which outscores every other; under a BLAS backend's name, an empty one |
//! | runs under `ggml-fat run` | Whichever CPU library it asks for: see [`redirect`] |

mod base;
mod blas;
mod redirect;

use ggml_fat_platform::library;
use ggml_fat_single::{Handle, Variant};
use std::ffi::c_int;

ggml_fat_single::finds_its_ggml!(Variant::serve_asking);

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_score() -> c_int {
    // A host closes each backend that it has scored.
    library::stay_loaded();
    if base::ensure() { ggml_fat_single::score() } else { 0 }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_backend_init() -> Handle {
    if blas::is_named_so() { blas::registry() } else { ggml_fat_single::registry() }
}

/// Tells this library from any other. Gives the version of its interface: the first needed a folder of variants.
#[unsafe(no_mangle)]
pub extern "C" fn ggml_fat_stand_in() -> u32 {
    2
}
