//! Turning a graph into a program, and keeping that while the graph stays the same.
//!
//! A *stage* is a run of consecutive nodes that one [pattern](patterns) computes together. For a given team, the [program](program)
//! then fixes the tasks of each stage that can be one step between two barriers.

mod banded;
mod banding;
mod cache;
mod cut;
mod graph;
mod members;
mod patterns;
mod program;
mod prologue;
mod stage;

pub use cache::Plans;
pub use graph::{Plan, Revision};
pub use program::Walk;
pub use stage::Stage;
