//! The alderlake CPU backend.
