//! The pool's relay, built from other primitives: loom's, which try every order, and ones that count.

#![allow(clippy::duplicate_mod, reason = "each module builds the relay from its own `sync`")]

mod counted;
mod explored;

use ggml_fat_engine::{share, tree};
