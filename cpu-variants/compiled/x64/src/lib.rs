//! The kernels, compiled for the x64 tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(X64);
