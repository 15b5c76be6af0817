//! The table of x86 tiers, CPU detection, and entering a tier.
//!
//! Everything is compiled for baseline x86-64. One feature list per tier, in [`table`], generates both the check
//! that a CPU can run it and the `#[target_feature]` entry through which its kernels are reached.

mod cpu;
mod feature;
mod overrides;
pub mod table;
mod tier;

pub use cpu::{Caches, Cpu, Lack};
pub use feature::{Feature, Features, State};
pub use overrides::{Exclusion, OverrideError, Overrides};
pub use table::{OURS, UPSTREAM_ONLY};
pub use tier::{Tier, Token};
