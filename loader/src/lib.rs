//! Finds the CPU variants, picks the best one that runs here, and says why.
//!
//! A program built on ggml registers the winner with it:
//!
//! ```no_run
//! let loaded = ggml_fat_loader::Loader::new().register()?;
//! println!("{}", loaded.report);
//! # Ok::<(), ggml_fat_loader::Error>(())
//! ```
//!
//! A program with no ggml calls [`Loader::load`], and computes through a [`Context`].

#[doc(hidden)]
pub mod binary;
mod choose;
mod context;
mod error;
mod graph;
mod host;
mod manifest;
mod models;
mod operators;
mod product;
mod report;
mod search;
mod select;
mod tensor;
mod variant;
mod verdict;
mod warnings;

pub use choose::{Loaded, Loader};
pub use context::Context;
pub use error::Error;
pub use ggml_fat_formats::DType;
pub use ggml_fat_sys::api;
pub use ggml_fat_tiers::{Cpu, Overrides, Tier};
pub use models::{cpu_named, cpu_names};
pub use product::Speed;
pub use report::{Candidate, Folder, Report};
pub use select::select;
pub use tensor::{Layout, Tensor, TensorMut};
pub use variant::Variant;
pub use verdict::Verdict;
