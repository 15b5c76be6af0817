//! The engine, with no ggml in the process.

mod attention;
mod conv;
mod harness;
mod nodes;
mod operators;
mod products;
