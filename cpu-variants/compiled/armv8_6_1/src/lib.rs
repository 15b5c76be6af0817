//! The kernels, compiled for the armv8.6_1 tier.

#[cfg(target_arch = "aarch64")]
ggml_fat_kernels::compile!(Armv86);
