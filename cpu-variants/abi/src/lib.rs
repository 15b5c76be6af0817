//! The C boundary of a variant: ggml's backend interface and ggml_fat_api.
