//! The sse42 CPU backend.

ggml_fat_abi::variant!(Sse42);
