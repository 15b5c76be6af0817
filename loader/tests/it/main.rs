//! The loader, on the real variants and on stand-ins with planted faults. Those need a C compiler for Linux;
//! `cli/tests/it/windows.rs` has their counterparts. The same goes for `aarch64` and those that name x86-64's tiers.

#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a test may be for one system")]
#![cfg_attr(any(windows, target_arch = "aarch64"), allow(dead_code))]

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(all(unix, target_arch = "x86_64"))]
mod choosing;
mod computing;
#[cfg(all(unix, target_arch = "x86_64"))]
mod lifetime;
#[cfg(all(unix, target_arch = "x86_64"))]
mod registering;
#[path = "../../../examples/rust-app/src/main.rs"]
mod rust_app;
#[cfg(target_arch = "x86_64")]
mod selection;
mod support;
