//! The ggml-fat command, run as users run it.

mod audit;
mod compat;
mod completions;
mod download;
mod fixture;
mod http;
mod install;
mod ops;
mod pack;
mod probe;
mod server;
mod switching;
mod unsafe_archives;
