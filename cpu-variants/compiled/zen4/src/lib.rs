//! The kernels, compiled for the zen4 tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(Zen4);
