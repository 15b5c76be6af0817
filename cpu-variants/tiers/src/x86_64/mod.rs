//! x86-64: its features, how they are detected, and its tiers.

mod cpuid;
mod feature;
pub mod table;

pub use cpuid::Cpu;
pub use feature::{Feature, State};
