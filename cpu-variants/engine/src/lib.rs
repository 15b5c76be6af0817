//! Tensors, operators, the graph walk and the thread pool.
//!
//! Nothing here is generic over the tier: the loops come from a [`Kernels`] table. The calling thread walks the
//! graph, and an operator with enough work shares it with the [`Pool`].

mod attention;
mod context;
mod conv;
mod error;
mod graph;
mod matmul;
mod node;
mod op;
mod ops;
mod pool;
mod scratch;
mod team;
mod tensor;

pub use error::{Error, Result};
pub use ggml_fat_kernels::Kernels;
pub use graph::{Engine, Failure, Host, NoHost};
pub use node::{MAX_SOURCES, Node, PARAMS};
pub use op::Op;
pub use pool::{Cap, Limit, Pool, PoolOptions};
pub use scratch::Scratch;
pub use team::{Task, Team, share};
pub use tensor::Tensor;

pub(crate) use context::Context;
pub(crate) use error::require;
