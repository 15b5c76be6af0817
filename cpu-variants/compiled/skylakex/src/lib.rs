//! The kernels, compiled for the skylakex tier.

#[cfg(target_arch = "x86_64")]
ggml_fat_kernels::compile!(SkylakeX);
