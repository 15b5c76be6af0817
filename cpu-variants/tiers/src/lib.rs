//! The table of tiers, CPU detection, and entering a tier.
//!
//! Everything is compiled for the architecture's baseline. One feature list per tier, in [`table`], generates both the
//! check that a CPU can run it and the `#[target_feature]` entry through which its kernels are reached. An
//! architecture's module has its features, their detection and its table; the other modules serve any.

mod cpu;
mod feature;
mod overrides;
mod tier;
#[cfg(target_arch = "x86_64")]
mod x86_64;

#[cfg(not(target_arch = "x86_64"))]
compile_error!("ggml-fat runs on x86-64 only: `tiers` has no module for this architecture");

pub use cpu::{Caches, Lack};
pub use feature::Features;
pub use overrides::{Exclusion, OverrideError, Overrides};
pub use table::{OURS, UPSTREAM_ONLY};
pub use tier::{Tier, Token};
#[cfg(target_arch = "x86_64")]
pub use x86_64::{Cpu, Family, Feature, State, table, with_default_float_mode};
