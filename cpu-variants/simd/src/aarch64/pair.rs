//! 32-byte vectors: a pair of registers.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::aarch64::*;

use super::{neon, on_bits};
use crate::traits::read;
use crate::{Eight, Floats, Ints, Multiply, Neon, methods};
use bytemuck::cast;
use ggml_fat_tiers::Token;

/// Two registers of tier `T`, used as one vector.
#[derive(Clone, Copy)]
pub struct Pair<T>(Neon<T>);

type F = [neon::F; 2];
type I = [neon::I; 2];

impl<T: Token> Pair<T> {
    /// Every tier has one.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        Self(Neon::new(token))
    }
}

/// `$body` for quad 0, and for quad 1.
macro_rules! both {
    (|$quad:ident| $body:expr) => {
        both!($quad, $body, 0 1)
    };
    ($quad:ident, $body:expr, $($index:literal)*) => {
        [$({ let $quad: usize = $index; $body }),*]
    };
}

/// Defines methods that are [`Neon`]'s on each quad. The arguments after a semicolon go to both as they are.
macro_rules! by_quads {
    ($($vector:ident: $($name:ident($($operand:ident),* $(; $($same:ident: $type:ty),*)?))*;)*) => {$($(
        #[inline(always)]
        #[allow(unused_variables, reason = "some have no vector operand")]
        fn $name(self, $($operand: $vector,)* $($($same: $type),*)?) -> $vector {
            both!(|quad| self.0.$name($($operand[quad],)* $($($same),*)?))
        }
    )*)*};
}

/// Two pairs of results, one from each quad, as two vectors.
#[inline(always)]
fn regroup<V: Copy>([low, high]: [[V; 2]; 2]) -> [[V; 2]; 2] {
    both!(|result| [low[result], high[result]])
}

impl<T: Token> Floats for Pair<T> {
    const LANES: usize = 8;
    type F = F;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> F {
        // SAFETY: the caller vouches for both quads.
        unsafe { both!(|quad| self.0.read_quads(from.add(quad * stride), 0)) }
    }
    by_quads! {
        F: splat(; x: f32) add(a, b) sub(a, b) mul(a, b) div(a, b) min(a, b) max(a, b) mul_add(a, b, c) abs(a);
        F: if_less(a, b, then, otherwise) low_bits_to_exponent(a) swap_pairs(a);
    }
    methods! {
        fn load_f16(self, from: &[u8]) -> F { self.0.widen_f16(read(from)) }
        fn load_bf16(self, from: &[u8]) -> F { cast(self.shl32(self.widen16(from), 16)) }
        fn load_i8(self, from: &[u8]) -> F { self.to_floats(self.widen8(read(from))) }
        fn split_f16(self, a: F) -> [F; 2] { regroup(both!(|quad| self.0.split_f16(a[quad]))) }
        fn split_bf16(self, a: F) -> [F; 2] { regroup(both!(|quad| self.0.split_bf16(a[quad]))) }
        fn store_f16(self, a: F, to: &mut [u8]) -> () { both!(|quad| self.0.store_f16(a[quad], &mut to[8 * quad..16])); }
        fn store_bf16(self, a: F, to: &mut [u8]) -> () { both!(|quad| self.0.store_bf16(a[quad], &mut to[8 * quad..16])); }
        fn unzip(self, a: F, b: F) -> [F; 2] { regroup(both!(|quad| self.0.unzip(a[quad], b[quad]))) }
        fn transpose_quads(self, rows: [F; 4]) -> [F; 4] {
            let quads = both!(|q| self.0.transpose_quads([rows[0][q], rows[1][q], rows[2][q], rows[3][q]]));
            both!(row, both!(|quad| quads[quad][row]), 0 1 2 3)
        }
        fn sum(self, a: F) -> f32 { vaddvq_f32(vaddq_f32(a[0], a[1])) }
        fn sum4(self, a: [F; 4]) -> [f32; 4] { self.0.sum4(both!(n, vaddq_f32(a[n][0], a[n][1]), 0 1 2 3)) }
        fn greatest(self, a: F) -> f32 { vmaxvq_f32(vmaxq_f32(a[0], a[1])) }
    }
}

impl<T: Token> Ints for Pair<T> {
    const MULTIPLY: Multiply = Neon::<T>::MULTIPLY;
    type I = I;

    by_quads! {
        I: splat32(; x: u32) repeat_quad(; from: &[u8]) pin(a) lookup8(table, index);
        I: and(a, b) or(a, b) xor(a, b) add8(a, b) sub8(a, b) add16(a, b) add32(a, b);
        I: shl16(a; bits: i32) shr16(a; bits: i32) sar16(a; bits: i32);
        I: shl32(a; bits: i32) shr32(a; bits: i32) sar32(a; bits: i32) bits8(a; from: usize, width: usize, to: usize);
        I: mul_words(a, b) mul_byte_pairs(unsigned, signed) add_byte_quads(sums, unsigned, signed);
    }
    methods! {
        fn to_floats(self, a: I) -> F { both!(|quad| self.0.to_floats(a[quad])) }
        fn add_bf16_pairs(self, sums: F, a: I, b: I) -> F { both!(|q| self.0.add_bf16_pairs(sums[q], a[q], b[q])) }
    }
}

/// Defines zips from the intrinsics that give their two results.
macro_rules! zips {
    ($($name:ident = $first:ident $second:ident),*) => {
        methods! { $(fn $name(self, a: I, b: I) -> [I; 2] {
            regroup(both!(|quad| [on_bits!($first(a[quad], b[quad])), on_bits!($second(a[quad], b[quad]))]))
        })* }
    };
}

impl<T: Token> Eight for Pair<T> {
    zips!(zip8 = vzip1q_u8 vzip2q_u8, zip32 = vzip1q_u32 vzip2q_u32, zip64 = vzip1q_u64 vzip2q_u64);
    methods! {
        fn equal8(self, a: I, b: I) -> I { both!(|quad| on_bits!(vceqq_u8(a[quad], b[quad]))) }
        fn greater8(self, a: I, b: I) -> I { both!(|quad| on_bits!(vcgtq_s8(a[quad], b[quad]))) }
        fn mul16(self, a: I, b: I) -> I { both!(|quad| on_bits!(vmulq_u16(a[quad], b[quad]))) }
        fn abs8(self, a: I) -> I { both!(|quad| on_bits!(vabsq_s8(a[quad]))) }
        fn times_sign8(self, a: I, sign: I) -> I {
            let unit = self.sub8(self.greater8(self.splat8(0), sign), self.greater8(sign, self.splat8(0)));
            both!(|quad| on_bits!(vmulq_s8(a[quad], unit[quad])))
        }
        fn shr_each32(self, a: I, bits: [u32; 8]) -> I {
            let counts: [int32x4_t; 2] = cast(bits);
            both!(|quad| vshlq_u32(a[quad], vnegq_s32(counts[quad])))
        }
        fn zip128(self, a: I, b: I) -> [I; 2] { regroup([a, b]) }
        fn join_quads(self, low: &[u8], high: &[u8]) -> I { both!(|quad| read([low, high][quad])) }
        fn widen8(self, bytes: u64) -> I {
            let words = vmovl_s8(vcreate_s8(bytes));
            [cast(vmovl_s16(vget_low_s16(words))), cast(vmovl_high_s16(words))]
        }
        fn widen16(self, from: &[u8]) -> I {
            let words = read(from);
            [vmovl_u16(vget_low_u16(words)), vmovl_high_u16(words)]
        }
        fn halves_to_floats(self, halves: [u16; 8]) -> F { self.0.widen_f16(cast(halves)) }
        fn half_of_each(self, from: &[u8], at: usize) -> F {
            let (apart, halves): (usize, neon::I);
            apart = from.len() / 8;
            assert!(at < apart.saturating_sub(1));
            // The compiler would work out each address with an instruction of its own.
            std::arch::asm!(
                "ld1r {{{0:v}.8h}}, [{1}], {2}",
                "ld1 {{{0:v}.h}}[1], [{1}], {2}",
                "ld1 {{{0:v}.h}}[2], [{1}], {2}",
                "ld1 {{{0:v}.h}}[3], [{1}], {2}",
                "ld1 {{{0:v}.h}}[4], [{1}], {2}",
                "ld1 {{{0:v}.h}}[5], [{1}], {2}",
                "ld1 {{{0:v}.h}}[6], [{1}], {2}",
                "ld1 {{{0:v}.h}}[7], [{1}]",
                out(vreg) halves,
                inout(reg) from.as_ptr().add(at) => _,
                in(reg) apart,
                options(pure, readonly, nostack, preserves_flags),
            );
            self.0.widen_f16(halves)
        }
        fn round(self, a: F) -> I {
            let (limit, misfit) = (vdupq_n_f32(2_147_483_648.0), vdupq_n_u32(1 << 31));
            both!(|quad| vbslq_u32(vcaltq_f32(a[quad], limit), cast(vcvtnq_s32_f32(a[quad])), misfit))
        }
        fn narrow_to_bytes(self, a: [I; 4]) -> I {
            both!(|quad| {
                let [low, high] = self.narrow_to_words([a[2 * quad], a[2 * quad + 1]]);
                cast(vqmovn_high_s16(vqmovn_s16(cast(low)), cast(high)))
            })
        }
        fn narrow_to_words(self, a: [I; 2]) -> I {
            both!(|quad| cast(vqmovn_high_s32(vqmovn_s32(cast(a[quad][0])), cast(a[quad][1]))))
        }
    }
}
