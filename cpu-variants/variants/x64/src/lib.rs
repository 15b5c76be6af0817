//! The x64 CPU backend.

ggml_fat_abi::variant!(X64);
