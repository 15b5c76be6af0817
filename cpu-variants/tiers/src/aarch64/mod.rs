//! 64-bit Arm: how its features are detected, and its tiers.

#[cfg(target_arch = "aarch64")]
mod detect;
#[cfg(target_arch = "aarch64")]
pub mod float_mode;
pub mod table;
