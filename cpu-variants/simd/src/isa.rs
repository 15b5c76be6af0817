//! A tier's vector units.

use crate::{Eight, Floats, Portable, Words};

/// A tier as the kernels see it.
pub trait Isa: Copy + Send + Sync + 'static {
    /// The tier's name.
    const NAME: &'static str;
    /// How many vector registers there are.
    const REGISTERS: usize;
    /// Whether it differs from a lower tier only in how it [looks bytes up](crate::Ints::BYTE_TABLES).
    const ADDS_ONLY_TABLES: bool = false;
    /// The widest unit for floats.
    type Floats: Floats;
    /// The widest unit for integers.
    type Ints: Words;
    /// The 32-byte unit. It multiplies as [`Self::Ints`] does.
    type Eight: Eight;

    /// The widest unit for floats.
    fn floats(self) -> Self::Floats;
    /// The widest unit for integers.
    fn ints(self) -> Self::Ints;
    /// The 32-byte unit.
    fn eight(self) -> Self::Eight;
    /// Runs `work` with the tier's instructions; see [`Token::enter`].
    fn run<R>(self, work: impl FnOnce() -> R) -> R;
}

/// A tier in plain Rust with the shape of `zen4`, so that any machine can test the widest tiles.
#[derive(Clone, Copy)]
pub struct PortableTier;

impl Isa for PortableTier {
    const NAME: &'static str = "portable";
    const REGISTERS: usize = 32;
    type Floats = Portable<16>;
    type Ints = Portable<16>;
    type Eight = Portable<8>;

    fn floats(self) -> Self::Floats {
        Portable
    }
    fn ints(self) -> Self::Ints {
        Portable
    }
    fn eight(self) -> Self::Eight {
        Portable
    }
    fn run<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }
}
