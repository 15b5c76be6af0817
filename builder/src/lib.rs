//! Builds the variant libraries with Cargo and stages them under ggml's file names.
