//! Element types, block layouts, and scalar quantise and dequantise.

#![forbid(unsafe_code)]

mod codec;
mod dtype;
pub mod float;

pub use dtype::DType;
