//! The sse42 CPU backend.
