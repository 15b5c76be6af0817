//! Tensors, threads, the block product, operators, the plan and its executor.
//!
//! Nothing here is generic over the tier: the loops come from a [`Kernels`] table. The modules are layers, and each uses
//! only those that are declared before it. `docs/executor.md` describes how they work together.

mod error;

mod tensors;

mod threads;

mod tasks;

mod product;

mod attention;

mod nodes;

#[forbid(unsafe_code)]
mod operators;

mod plan;

mod executor;

pub use error::{Error, Failure, Outcome, Result};
pub use executor::{Account, Engine, Host, NoHost, Spent};
pub use ggml_fat_kernels::Kernels;
pub use nodes::{MAX_SOURCES, Op, PARAMS};
pub use plan::{Plan, Revision, Stage};
pub use product::Packer;
pub use tensors::Storage;
pub use threads::{Cap, Limit, Numa, Pool, PoolOptions, Scratch, Step, Steps, Team, share, tree, walk_alone};

/// A view of the host's memory, which stays valid for as long as its maker [promised](tensors::Tensor::new).
pub type Tensor = tensors::Tensor<'static>;
/// An operator applied to the host's tensors.
pub type Node = nodes::Node<'static>;
