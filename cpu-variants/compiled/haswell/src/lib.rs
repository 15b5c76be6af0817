//! The kernels, compiled for the haswell tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(Haswell);
