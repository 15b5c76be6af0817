//! Every call to the operating system, and every name taken from one.
//!
//! Each system has one folder, whose modules have the same names and signatures. No signature shows a type of the
//! system's own, so other crates need no `cfg`. The modules beside those folders serve both.

#[cfg(not(any(target_os = "linux", all(windows, target_arch = "x86_64"))))]
compile_error!("ggml-fat runs on Linux, and on Windows for x86-64: `platform` has no module for this system");

// Elsewhere, that is to be the only error.
#[cfg(all(feature = "tools", any(target_os = "linux", windows)))]
pub mod files;
mod grouping;
#[cfg(any(target_os = "linux", windows))]
pub mod names;
#[cfg(all(feature = "tools", any(target_os = "linux", windows)))]
pub mod pages;
pub mod target;

#[cfg(any(target_os = "linux", windows))]
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(windows, path = "windows/mod.rs")]
mod system;
#[cfg(any(target_os = "linux", windows))]
pub use system::*;
