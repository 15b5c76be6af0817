//! The kernels, compiled for the sandybridge tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(SandyBridge);
