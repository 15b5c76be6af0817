//! The zen4 CPU backend.

#[cfg(target_arch = "x86_64")]
ggml_fat_abi::variant!(ggml_fat_tier_zen4);
