//! 128-bit vectors.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::aarch64::*;

use super::on_bits;
use crate::traits::{read, write};
use crate::{Floats, Ints, Multiply, binary, methods};
use bytemuck::cast;
use ggml_fat_tiers::Token;

/// The vector unit of tier `T`.
#[derive(Clone, Copy)]
pub struct Neon<T>(T);

pub(super) type F = float32x4_t;
pub(super) type I = uint32x4_t;

impl<T: Token> Neon<T> {
    /// Every tier has one.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        Self(token)
    }

    /// Widens the first four halves, and the last four.
    #[inline(always)]
    pub fn widen_f16(self, halves: I) -> [F; 2] {
        // SAFETY: NEON is baseline, and these are vectors of the same size.
        unsafe {
            let low = std::mem::transmute::<uint32x2_t, float16x4_t>(vget_low_u32(halves));
            let high = std::mem::transmute::<uint32x2_t, float16x4_t>(vget_high_u32(halves));
            [vcvt_f32_f16(low), vcvt_f32_f16(high)]
        }
    }
}

impl<T: Token> Floats for Neon<T> {
    const LANES: usize = 4;
    type F = F;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, _stride: usize) -> F {
        // SAFETY: the caller vouches for the quad.
        unsafe { from.cast::<F>().read_unaligned() }
    }
    binary!(F: add = vaddq_f32, sub = vsubq_f32, mul = vmulq_f32, div = vdivq_f32);
    methods! {
        fn load_f16(self, from: &[u8]) -> F {
            vcvt_f32_f16(std::mem::transmute::<uint16x4_t, float16x4_t>(read(from)))
        }
        fn load_bf16(self, from: &[u8]) -> F { cast(vshll_n_u16::<16>(read(from))) }
        fn load_i8(self, from: &[u8]) -> F {
            let bytes: int8x8_t = cast(vdup_n_u32(read(from)));
            vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(bytes))))
        }
        fn split_f16(self, a: F) -> [F; 2] {
            let low_first: [u8; 16] = [0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15];
            self.widen_f16(on_bits!(vqtbl1q_u8(a, low_first)))
        }
        fn split_bf16(self, a: F) -> [F; 2] {
            let zero = self.splat32(0);
            [on_bits!(vtrn1q_u16(zero, a)), on_bits!(vtrn2q_u16(zero, a))]
        }
        fn store_f16(self, a: F, to: &mut [u8]) -> () {
            write(std::mem::transmute::<float16x4_t, uint16x4_t>(vcvt_f16_f32(a)), to);
        }
        fn store_bf16(self, a: F, to: &mut [u8]) -> () {
            let bits: I = cast(a);
            let half_way = vaddq_u32(vandq_u32(vshrq_n_u32::<16>(bits), self.splat32(1)), self.splat32(0x7fff));
            let rounded = vbslq_u32(vceqq_f32(a, a), vaddq_u32(bits, half_way), vorrq_u32(bits, self.splat32(1 << 22)));
            write(vshrn_n_u32::<16>(rounded), to);
        }
        fn splat(self, x: f32) -> F { vdupq_n_f32(x) }
        fn mul_add(self, a: F, b: F, c: F) -> F { vfmaq_f32(c, a, b) }
        fn min(self, a: F, b: F) -> F { self.if_less(a, b, a, b) }
        fn max(self, a: F, b: F) -> F { self.if_less(b, a, a, b) }
        fn abs(self, a: F) -> F { vabsq_f32(a) }
        fn if_less(self, a: F, b: F, then: F, otherwise: F) -> F { vbslq_f32(vcltq_f32(a, b), then, otherwise) }
        fn low_bits_to_exponent(self, a: F) -> F { cast(vshlq_n_u32::<23>(cast(a))) }
        fn swap_pairs(self, a: F) -> F { vrev64q_f32(a) }
        fn unzip(self, a: F, b: F) -> [F; 2] { [vuzp1q_f32(a, b), vuzp2q_f32(a, b)] }
        fn transpose_quads(self, rows: [F; 4]) -> [F; 4] {
            let [a, b, c, d] = rows;
            let (low, high) = ([vzip1q_f32(a, c), vzip1q_f32(b, d)], [vzip2q_f32(a, c), vzip2q_f32(b, d)]);
            [vzip1q_f32(low[0], low[1]), vzip2q_f32(low[0], low[1]), vzip1q_f32(high[0], high[1]), vzip2q_f32(high[0], high[1])]
        }
        fn sum(self, a: F) -> f32 { vaddvq_f32(a) }
        fn sum4(self, a: [F; 4]) -> [f32; 4] { cast(vpaddq_f32(vpaddq_f32(a[0], a[1]), vpaddq_f32(a[2], a[3]))) }
        fn greatest(self, a: F) -> f32 { vmaxvq_f32(a) }
    }
}

/// Defines shifts. Each instruction shifts left, so a shift to the right, marked 1, negates its count.
macro_rules! shifts {
    ($($name:ident = $shift:ident $counts:ident $right:literal),*) => {
        methods! { $(fn $name(self, a: I, bits: i32) -> I { cast($shift(cast(a), $counts([bits, -bits][$right] as _))) })* }
    };
}

impl<T: Token> Ints for Neon<T> {
    /// None of the three is one instruction. The products of this architecture have primitives of their own.
    const MULTIPLY: Multiply = Multiply::Words;
    const SIGNED_QUADS: bool = Self::DOT;
    type I = I;

    binary!(I: add32 = vaddq_u32, and = vandq_u32, or = vorrq_u32, xor = veorq_u32);
    shifts!(shl16 = vshlq_u16 vdupq_n_s16 0, shr16 = vshlq_u16 vdupq_n_s16 1, sar16 = vshlq_s16 vdupq_n_s16 1);
    shifts!(shl32 = vshlq_u32 vdupq_n_s32 0, shr32 = vshlq_u32 vdupq_n_s32 1, sar32 = vshlq_s32 vdupq_n_s32 1);
    methods! {
        fn add8(self, a: I, b: I) -> I { on_bits!(vaddq_u8(a, b)) }
        fn sub8(self, a: I, b: I) -> I { on_bits!(vsubq_u8(a, b)) }
        fn add16(self, a: I, b: I) -> I { on_bits!(vaddq_u16(a, b)) }
        fn lookup8(self, table: I, index: I) -> I { on_bits!(vqtbl1q_u8(table, index)) }
        fn bits8(self, a: I, from: usize, width: usize, to: usize) -> I {
            let moved = if from == to { a } else { cast(vshlq_u8(cast(a), vdupq_n_s8(to as i8 - from as i8))) };
            let nothing_else = from.min(to) == 0 && from.max(to) + width == 8;
            if nothing_else { moved } else { self.and(moved, self.splat8(((1 << width) - 1) << to)) }
        }
        fn repeat_quad(self, from: &[u8]) -> I { read(from) }
        fn splat32(self, x: u32) -> I { vdupq_n_u32(x) }
        fn pin(self, a: I) -> I {
            let mut a = a;
            std::arch::asm!("/* {0:v} */", inout(vreg) a, options(pure, nomem, nostack, preserves_flags));
            a
        }
        fn to_floats(self, a: I) -> F { vcvtq_f32_s32(cast(a)) }
        fn mul_words(self, a: I, b: I) -> I {
            let (a, b) = (cast(a), cast(b));
            cast(vpaddq_s32(vmull_s16(vget_low_s16(a), vget_low_s16(b)), vmull_high_s16(a, b)))
        }
        fn mul_byte_pairs(self, unsigned: I, signed: I) -> I {
            let [even, odd] = byte_products(self, unsigned, signed);
            cast(vqaddq_s16(even, odd))
        }
        fn add_signed_quads(self, sums: I, a: I, x: I) -> I {
            if Self::DOT { self.add_products(sums, a, x) } else { crate::traits::signed_quads_by_pairs(self, sums, a, x) }
        }
        fn add_byte_quads(self, sums: I, unsigned: I, signed: I) -> I {
            let [even, odd] = byte_products(self, unsigned, signed);
            cast(vpadalq_s16(vpadalq_s16(cast(sums), even), odd))
        }
        fn add_bf16_pairs(self, sums: F, a: I, b: I) -> F {
            let (a, b) = (self.split_bf16(cast(a)), self.split_bf16(cast(b)));
            self.mul_add(a[0], b[0], self.mul_add(a[1], b[1], sums))
        }
    }
}

/// The products of the even bytes, and those of the odd ones.
#[inline(always)]
fn byte_products<T: Token>(s: Neon<T>, unsigned: I, signed: I) -> [int16x8_t; 2] {
    let even = [s.and(unsigned, s.splat32(0x00ff_00ff)), s.sar16(s.shl16(signed, 8), 8)];
    let odd = [s.shr16(unsigned, 8), s.sar16(signed, 8)];
    // SAFETY: NEON is baseline.
    unsafe { [vmulq_s16(cast(even[0]), cast(even[1])), vmulq_s16(cast(odd[0]), cast(odd[1]))] }
}
