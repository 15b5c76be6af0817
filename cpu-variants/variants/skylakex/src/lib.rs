//! The skylakex CPU backend.

ggml_fat_abi::variant!(SkylakeX);
