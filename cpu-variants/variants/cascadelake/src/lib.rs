//! The cascadelake CPU backend.
