//! The sandybridge CPU backend.
