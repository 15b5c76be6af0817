//! The kernels, compiled for the zen4 tier.

// The loops that it shares with that tier are linked from there, and not compiled again.
use ggml_fat_tier_icelake as _;

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(Zen4);
