//! The x64 CPU backend.
