//! The icelake CPU backend.

ggml_fat_abi::variant!(IceLake);
