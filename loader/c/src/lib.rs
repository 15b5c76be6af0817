//! The loader for C and C++. `include/ggml-fat.h` documents each function, and what its pointers must be.

mod boundary;
mod choose;
mod compute;
