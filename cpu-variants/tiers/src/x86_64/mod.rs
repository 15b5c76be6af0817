//! x86-64: how its features are detected, and its tiers.

#[cfg(target_arch = "x86_64")]
pub mod amx;
#[cfg(target_arch = "x86_64")]
mod cpuid;
#[cfg(target_arch = "x86_64")]
pub mod float_mode;
mod state;
pub mod table;

pub use state::State;
