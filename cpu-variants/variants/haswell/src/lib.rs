//! The haswell CPU backend.
