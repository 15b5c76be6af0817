//! A library that takes the place of ggml's CPU backend, and passes its calls to the best variant.
//!
//! | A host that | Meets it as |
//! |---|---|
//! | links its CPU backend | That library, with all of `ggml-cpu.h` |
//! | loads its backends | One more variant, which outscores every other; under a BLAS backend's name, an empty one |
//! | runs under `ggml-fat run` | Whichever CPU library it asks for: see [`redirect`] |
//!
//! An exported function never calls another: the call could be bound to another library's function of that name.

#![allow(clippy::missing_safety_doc, reason = "each function has the contract that ggml's header gives it")]

mod backend;
mod base;
mod blas;
mod elements;
mod features;
mod graph;
mod host;
mod redirect;
mod traits;

/// A pointer that is only passed on.
type Handle = *mut std::ffi::c_void;

/// Tells this library from any other. Gives the version of its interface.
#[unsafe(no_mangle)]
pub extern "C" fn ggml_fat_stand_in() -> u32 {
    1
}
