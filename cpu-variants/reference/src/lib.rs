//! Operator cases, their seeded inputs and an independent f64 reference.

#![forbid(unsafe_code)]

mod case;

pub use case::{Case, MAX_SOURCES, Operand, PARAMS, Values};
pub use ggml_fat_formats::DType;
