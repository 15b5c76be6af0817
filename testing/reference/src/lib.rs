//! Operator cases, their seeded inputs and an independent f64 reference.
//!
//! The reference shares nothing with the engine or the kernels but the element formats. To check a backend:
//!
//! ```
//! use ggml_fat_reference::{Case, DType};
//!
//! let case = Case::mul_mat(DType::Q4_K, 16, 2, 256);
//! case.validate()?;
//! let inputs = case.inputs(1);
//! let expected = case.expect(&inputs);
//! // The backend would write here. All ones is NaN, so an element that it misses cannot pass.
//! let result = vec![0xff; case.dst.bytes()];
//! assert!(case.compare(&expected, &result).is_err());
//! # Ok::<(), ggml_fat_reference::Invalid>(())
//! ```
//!
//! Every method of [`Case`] that reads or writes data needs a case that [`Case::validate`] accepts, and buffers of the
//! operands' sizes. It may panic otherwise.

#![forbid(unsafe_code)]

mod case;
mod compare;
mod describe;
mod expected;
mod fill;
mod job;
mod limits;
mod operator;
mod ops;
mod random;
mod suite;
mod validate;
mod view;

pub use case::{Case, MAX_SOURCES, Operand, PARAMS, Values};
pub use compare::Mismatch;
pub use expected::{Expected, REVISION};
pub use ggml_fat_formats::DType;
pub use operator::{Work, operators};
pub use random::Random;
pub use suite::{Profile, builtin_cases};
pub use validate::Invalid;
