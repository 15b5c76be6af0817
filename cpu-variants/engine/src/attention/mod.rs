//! Attention: `softmax(scale * q k^T + mask) v`, without ever holding all the scores.
//!
//! The heads that share a key head and a value head form a *group*. A group's queries are numbered by token, then by
//! head, so that neighbours have the same mask. A task takes a run of them through a run of keys.

mod cache;
mod compute;
mod distant;
mod division;
mod mask;
mod problem;
mod result;
mod task;

pub use compute::Prepared;
pub use problem::{Problem, alibi_slope};
