//! Which vector units each tier uses.

use crate::{Eight, Floats, Ints, Portable, Twice, Xmm, Ymm, Zmm};
use ggml_fat_tiers::table::{
    AlderLake, CascadeLake, Haswell, IceLake, IvyBridge, SandyBridge, SkylakeX, Sse42, X64, Zen4,
};
use ggml_fat_tiers::{Feature, Token};

/// A tier as the kernels see it.
pub trait Isa: Copy + Send + Sync + 'static {
    /// The tier's name.
    const NAME: &'static str;
    /// How many vector registers there are.
    const REGISTERS: usize;
    /// The widest unit for floats.
    type Floats: Floats;
    /// The widest unit for integers.
    type Ints: Ints;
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

/// A tier that has AVX2 and F16C. Nothing outside this module can name the trait, and `units!` checks the claim.
pub trait Avx2: Token {}

macro_rules! units {
    ($($token:ident: $floats:ident $ints:ident $eight:ident $($avx2:ident)?;)*) => {$(
        $(
            impl $avx2 for $token {}
            const _: () = assert!($token::TIER.features.has(Feature::Avx2) && $token::TIER.features.has(Feature::F16c));
        )?

        impl Isa for $token {
            const NAME: &'static str = Self::TIER.name;
            const REGISTERS: usize = if Self::TIER.features.has(Feature::Avx512F) { 32 } else { 16 };
            type Floats = $floats<Self>;
            type Ints = $ints<Self>;
            type Eight = $eight<Self>;

            #[inline(always)]
            fn floats(self) -> Self::Floats {
                $floats::new(self)
            }
            #[inline(always)]
            fn ints(self) -> Self::Ints {
                $ints::new(self)
            }
            #[inline(always)]
            fn eight(self) -> Self::Eight {
                $eight::new(self)
            }
            #[inline(always)]
            fn run<R>(self, work: impl FnOnce() -> R) -> R {
                self.enter(work)
            }
        }
    )*};
}

units! {
    X64: Xmm Xmm Twice;
    Sse42: Xmm Xmm Twice;
    SandyBridge: Ymm Xmm Twice;
    IvyBridge: Ymm Xmm Twice;
    Haswell: Ymm Ymm Ymm Avx2;
    AlderLake: Ymm Ymm Ymm Avx2;
    SkylakeX: Zmm Zmm Ymm Avx2;
    CascadeLake: Zmm Zmm Ymm Avx2;
    IceLake: Zmm Zmm Ymm Avx2;
    Zen4: Zmm Zmm Ymm Avx2;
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
