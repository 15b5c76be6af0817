//! The skylakex CPU backend.
