//! Element types, block layouts, and scalar quantise and dequantise.

#![forbid(unsafe_code)]

mod bits;
mod blocks;
pub mod codebook;
mod codec;
mod dtype;
mod fit;
pub mod float;

pub use dtype::DType;
