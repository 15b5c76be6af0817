//! The haswell CPU backend.

ggml_fat_abi::variant!(Haswell);
