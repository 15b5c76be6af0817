//! The table of tiers, CPU detection, and entering a tier.
//!
//! Everything is compiled for the architecture's baseline. One feature list per tier, in [`table`], generates both the
//! check that a CPU can run it and the `#[target_feature]` entry through which its kernels are reached. An
//! architecture's module has its detection and its table; the other modules serve any. Every architecture's tiers can
//! be described anywhere, so that a package can be made for another machine. Only this one's have tokens.

mod aarch64;
mod cpu;
mod feature;
mod float_mode;
mod overrides;
mod tier;
mod x86_64;

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
compile_error!("ggml-fat runs on x86-64 and aarch64: `tiers` has no module for this architecture");

pub use cpu::{Caches, Cpu, Family, Lack};
pub use feature::{Feature, Features};
pub use float_mode::with_default_float_mode;
pub use ggml_fat_platform::target::Arch;
pub use overrides::{Exclusion, OverrideError, Overrides};
pub use tier::{OURS, Tier, Token, UPSTREAM_ONLY};
pub use x86_64::State;
#[cfg(target_arch = "x86_64")]
pub use x86_64::amx::Amx;

/// Every architecture's tiers, and the tokens of this one's.
pub mod table {
    pub use crate::aarch64::table::*;
    pub use crate::x86_64::table::*;
    pub use crate::{OURS, UPSTREAM_ONLY};

    /// The token of the tier that every CPU of this architecture runs.
    #[cfg(target_arch = "aarch64")]
    pub type Baseline = Armv80;
    /// The token of the tier that every CPU of this architecture runs.
    #[cfg(target_arch = "x86_64")]
    pub type Baseline = X64;
}
