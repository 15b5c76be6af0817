//! The zen4 CPU backend.

ggml_fat_abi::variant!(Zen4);
