//! The ggml-fat command.

fn main() {}
