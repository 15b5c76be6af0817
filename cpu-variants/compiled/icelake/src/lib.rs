//! The kernels, compiled for the icelake tier.

// The loops that it shares with that tier are linked from there, and not compiled again.
use ggml_fat_tier_cascadelake as _;

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(IceLake);
