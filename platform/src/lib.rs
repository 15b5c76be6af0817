//! Every call to the operating system, and every name taken from one.
//!
//! Each system has one folder, whose modules have the same names and signatures. No signature shows a type of the
//! system's own, so other crates need no `cfg`.

#[cfg(not(target_os = "linux"))]
compile_error!("ggml-fat runs on Linux only: `platform` has no module for this operating system");

pub mod target;

#[cfg(target_os = "linux")]
mod linux;
#[cfg(target_os = "linux")]
pub use linux::*;
