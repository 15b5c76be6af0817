//! The engine, with no ggml in the process.

mod allocations;
mod attention;
mod conv;
mod declared;
mod distant_keys;
mod fused;
mod harness;
mod layers;
mod long_rows;
mod matrices;
mod nodes;
mod operators;
mod packed;
mod pages;
mod plans;
mod products;
mod random_graphs;
mod recurrences;
mod rounding;
mod sharing;
mod spelled;
