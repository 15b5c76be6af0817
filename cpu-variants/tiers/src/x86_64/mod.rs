//! x86-64: its features, how they are detected, and its tiers.

mod cpuid;
mod feature;
mod float_mode;
pub mod table;

pub use cpuid::{Cpu, Family};
pub use feature::{Feature, State};
pub use float_mode::with_default_float_mode;
