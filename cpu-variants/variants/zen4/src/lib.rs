//! The zen4 CPU backend.

#[cfg(target_arch = "x86_64")]
ggml_fat_abi::variant!(Zen4);
