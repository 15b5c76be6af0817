//! The ggml-fat command, run as users run it.

mod audit;
mod download;
mod fixture;
mod install;
mod ops;
mod pack;
mod probe;
mod unsafe_archives;
