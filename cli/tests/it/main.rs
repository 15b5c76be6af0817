//! The ggml-fat command, run as users run it.
//!
//! The tests that need a shell or a C compiler are for Linux, and `windows` has their counterparts. For those that
//! name x86-64's tiers, `arm` and `cargo xtask suite arm` have them.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a test may be for one system")]
#![cfg_attr(any(windows, target_arch = "aarch64"), allow(dead_code, unused_imports))]

#[cfg(all(unix, target_arch = "x86_64"))]
mod amx;
#[cfg(unix)]
mod arm;
#[cfg(unix)]
mod audit;
#[cfg(all(unix, target_arch = "x86_64"))]
mod compat;
#[cfg(unix)]
mod completions;
#[cfg(all(unix, target_arch = "x86_64"))]
mod cross;
mod download;
mod fixture;
mod http;
mod install;
#[cfg(all(unix, target_arch = "x86_64"))]
mod ops;
#[cfg(all(unix, target_arch = "x86_64"))]
mod pack;
#[cfg(all(unix, target_arch = "x86_64"))]
mod probe;
mod server;
#[cfg(all(unix, target_arch = "x86_64"))]
mod single;
#[cfg(unix)]
mod switching;
mod unsafe_archives;
#[cfg(windows)]
mod windows;
