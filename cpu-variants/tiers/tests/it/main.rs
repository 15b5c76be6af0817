//! The tier table, detection and overrides.

mod detection;
mod overrides;
