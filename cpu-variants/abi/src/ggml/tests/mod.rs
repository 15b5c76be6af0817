//! The backend, driven through its C tables by a stand-in for ggml. The suite `hosts` runs it in real ones.

#![allow(clippy::undocumented_unsafe_blocks, reason = "the stand-in owns all that it points to, and frees nothing")]

mod ahead;
mod duties;
mod mock;
mod nodes;
mod ollama;
mod session;
mod uses;
mod versions;
