//! The kernels, compiled for the ivybridge tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(IvyBridge);
