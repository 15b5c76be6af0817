//! Tensors, operators, the plan, its executor and the thread pool.
//!
//! Nothing here is generic over the tier: the loops come from a [`Kernels`] table. A graph becomes a [`Plan`] of
//! stages, the calling thread takes those in turn, and a stage with enough work shares it with the [`Pool`].

mod account;
mod attention;
mod context;
mod conv;
mod countdown;
mod error;
mod graph;
mod host;
mod matmul;
mod node;
mod op;
mod ops;
mod packed;
mod pages;
mod plan;
mod pool;
mod scratch;
mod spare;
mod spelled;
mod team;
mod tensor;
mod trail;

pub use account::{Account, Spent};
pub use error::{Error, Failure, Outcome, Result};
pub use ggml_fat_kernels::Kernels;
pub use graph::Engine;
pub use host::{Host, NoHost};
pub use node::{MAX_SOURCES, Node, PARAMS};
pub use op::Op;
pub use packed::Packer;
pub use plan::{Plan, Revision, Stage};
pub use pool::{Cap, Limit, Numa, Pool, PoolOptions, tree};
pub use scratch::Scratch;
pub use team::{Task, Team, share};
pub use tensor::{Storage, Tensor};

pub(crate) use context::Context;
pub(crate) use error::require;
