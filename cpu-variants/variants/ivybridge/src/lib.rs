//! The ivybridge CPU backend.

ggml_fat_abi::variant!(IvyBridge);
