//! The cascadelake CPU backend.

ggml_fat_abi::variant!(CascadeLake);
