//! The sandybridge CPU backend.

ggml_fat_abi::variant!(SandyBridge);
