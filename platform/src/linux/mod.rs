//! Linux, with glibc.

pub mod names;
