//! The vector units of 64-bit Arm. Every tier has the same two, and differs in how it multiplies bytes.
//!
//! Where an instruction means something else than the primitive, as `fmax` does for a NaN and `fcvtns` for a number out
//! of range, the primitive is built from several.

mod bytes;
mod neon;
mod pair;
mod words;

pub use neon::Neon;
pub use pair::Pair;

use crate::Isa;
use ggml_fat_tiers::{Token, table, with_every_token};
use std::arch::asm;

/// Calls an intrinsic on the bits of its operands, whatever lanes it takes them for.
macro_rules! on_bits {
    ($intrinsic:ident($($operand:expr),*)) => {
        bytemuck::cast($intrinsic($(bytemuck::cast($operand)),*))
    };
}
use on_bits;

macro_rules! units {
    ($($token:ident)*) => {$(
        impl Isa for table::$token {
            const NAME: &'static str = Self::TIER.name;
            const REGISTERS: usize = 32;
            type Floats = Neon<Self>;
            type Ints = Neon<Self>;
            type Eight = Pair<Self>;

            #[inline(always)]
            fn floats(self) -> Neon<Self> {
                Neon::new(self)
            }
            #[inline(always)]
            fn ints(self) -> Neon<Self> {
                Neon::new(self)
            }
            #[inline(always)]
            fn eight(self) -> Pair<Self> {
                Pair::new(self)
            }
            #[inline(always)]
            fn run<R>(self, work: impl FnOnce() -> R) -> R {
                self.enter(work)
            }
        }
    )*};
}

with_every_token!(units);

macro_rules! prefetches {
    ($($(#[$doc:meta])* $name:ident $instruction:literal;)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        pub fn $name<E>(data: &[E], offset: usize) {
            // SAFETY: a prefetch never faults, and has no effect that a program could see.
            unsafe { asm!($instruction, in(reg) data.as_ptr().addr(), in(reg) offset, options(nomem, nostack, preserves_flags)) }
        }
    )*};
}

prefetches! {
    /// Asks for the cache line `offset` bytes past the start of `data`, in every cache. It may lie anywhere.
    prefetch "prfm pldl1keep, [{}, {}]";
    /// Like [`prefetch`], for data that is wanted later: it need not come nearer than the level 2 cache.
    prefetch_far "prfm pldl2keep, [{}, {}]";
}
