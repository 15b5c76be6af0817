//! The armv8.2_2 CPU backend.

#[cfg(target_arch = "aarch64")]
ggml_fat_abi::variant!(ggml_fat_tier_armv8_2_2);
