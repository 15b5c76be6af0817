//! The kernels, compiled for the armv8.2_2 tier.

#[cfg(target_arch = "aarch64")]
ggml_fat_kernels::compile!(Armv82);
