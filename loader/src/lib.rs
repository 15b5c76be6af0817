//! Finds the CPU variants, picks the best one that runs here, and says why.

mod choose;
mod context;
mod elf;
mod error;
mod os;
mod report;
mod search;
mod select;
mod tensor;
mod variant;
mod verdict;

pub use choose::{Loaded, Loader};
pub use context::Context;
pub use error::Error;
pub use ggml_fat_api as api;
pub use ggml_fat_formats::DType;
pub use ggml_fat_tiers::{Cpu, Overrides, Tier};
pub use report::{Candidate, Folder, Report};
pub use select::select;
pub use tensor::{Layout, Tensor, TensorMut};
pub use variant::Variant;
pub use verdict::Verdict;
