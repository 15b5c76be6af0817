//! The pool's relay, built from other primitives: loom's, which try every order, and ones that count.

#![allow(clippy::duplicate_mod, reason = "each module builds the relay from its own `sync`")]

mod counted;
// loom cannot unwind its coroutines under MinGW. What it explores is the same on every system.
#[cfg(not(all(windows, target_env = "gnu")))]
mod explored;

use ggml_fat_engine::{share, tree};
