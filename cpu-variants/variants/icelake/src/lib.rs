//! The icelake CPU backend.
