//! The zen4 CPU backend.
