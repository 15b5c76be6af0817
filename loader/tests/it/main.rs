//! The loader, on the real variants and on stand-ins with planted faults. Those need a C compiler for Linux;
//! `cli/tests/it/windows.rs` has their counterparts.

#![cfg_attr(windows, allow(dead_code))]

#[cfg(unix)]
mod choosing;
mod computing;
#[cfg(unix)]
mod lifetime;
#[cfg(unix)]
mod registering;
#[path = "../../../examples/rust-app/src/main.rs"]
mod rust_app;
mod selection;
mod support;
