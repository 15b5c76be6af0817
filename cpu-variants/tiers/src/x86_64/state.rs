//! The register state that features need.

/// Register state that the operating system must save for a feature to be usable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// Always saved. Every Arm feature has this one.
    Sse,
    /// The upper halves of the ymm registers.
    Avx,
    /// The zmm and mask registers.
    Avx512,
    /// The AMX tiles.
    Amx,
}

impl State {
    /// The bits of XCR0 that must all be set.
    pub const fn xcr0_mask(self) -> u64 {
        match self {
            Self::Sse => 0,
            Self::Avx => 0x6,
            Self::Avx512 => 0xe6,
            Self::Amx => 0x6_0000,
        }
    }
}
