//! The tier table, detection and overrides.

mod aarch64;
mod detection;
#[cfg(target_arch = "x86_64")]
mod overrides;
