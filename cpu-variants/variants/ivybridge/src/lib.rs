//! The ivybridge CPU backend.
