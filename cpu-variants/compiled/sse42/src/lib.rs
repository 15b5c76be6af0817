//! The kernels, compiled for the sse42 tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(Sse42);
