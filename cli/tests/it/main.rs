//! The ggml-fat command, run as users run it.
//!
//! The tests that need a shell or a C compiler are for Linux, and `windows` has their counterparts.

#![cfg_attr(windows, allow(dead_code, unused_imports))]

#[cfg(unix)]
mod audit;
#[cfg(unix)]
mod compat;
#[cfg(unix)]
mod completions;
#[cfg(unix)]
mod cross;
mod download;
mod fixture;
mod http;
mod install;
#[cfg(unix)]
mod ops;
#[cfg(unix)]
mod pack;
#[cfg(unix)]
mod probe;
mod server;
#[cfg(unix)]
mod switching;
mod unsafe_archives;
#[cfg(windows)]
mod windows;
