//! The alderlake CPU backend.

ggml_fat_abi::variant!(AlderLake);
