//! The vector units of x86-64, and which of them each tier uses.
//!
//! A value of [`Xmm`], [`Ymm`] or [`Zmm`] holds a tier's token, so its methods are safe. Where a tier lacks the
//! instruction for a primitive, a constant condition picks an equivalent that it has.

mod amx;
mod prefetch;
mod twice;
mod words;
mod xmm;
mod ymm;
mod zmm;

pub use prefetch::{prefetch, prefetch_far};
pub use twice::Twice;
pub use xmm::Xmm;
pub use ymm::Ymm;
pub use zmm::Zmm;

use crate::{Ints, Isa};
use ggml_fat_tiers::table::{
    AlderLake, CascadeLake, Haswell, IceLake, IvyBridge, SandyBridge, SkylakeX, Sse42, X64, Zen4,
};
use ggml_fat_tiers::{Feature, Token};

/// The byte shuffle that puts the low halves of a quad's lanes first, and then the high ones.
const LOW_HALVES_FIRST: [u8; 16] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];

mod sealed {
    /// A tier that has AVX2 and F16C. No other crate can name the trait, and `units!` checks the claim.
    pub trait Avx2: ggml_fat_tiers::Token {}
}
use sealed::Avx2;

macro_rules! units {
    ($($token:ident: $floats:ident $ints:ident $eight:ident $($avx2:ident)?;)*) => {$(
        $(
            impl $avx2 for $token {}
            const _: () = assert!($token::TIER.features.has(Feature::Avx2) && $token::TIER.features.has(Feature::F16c));
        )?

        impl Isa for $token {
            const NAME: &'static str = Self::TIER.name;
            const REGISTERS: usize = if Self::TIER.features.has(Feature::Avx512F) { 32 } else { 16 };
            const ADDS_ONLY_TABLES: bool = Self::Ints::BYTE_TABLES && !Self::Ints::BF16;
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
