//! 32-byte vectors for tiers without AVX2: a pair of 128-bit ones.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::x86_64::*;

use super::xmm::Steps;
use crate::traits::{look_up_pair, read};
use crate::{Eight, Floats, Ints, Multiply, Xmm, has, methods};
use bytemuck::cast;
use ggml_fat_tiers::Token;

/// Two 128-bit registers of tier `T`, used as one vector.
#[derive(Clone, Copy)]
pub struct Twice<T>(Xmm<T>);

type F = [__m128; 2];
type I = [__m128i; 2];

impl<T: Token> Twice<T> {
    /// Every tier has one.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        Self(Xmm::new(token))
    }
}

/// Defines methods that apply the 128-bit method of the same name to each half.
macro_rules! halves {
    ($($name:ident($($arg:ident: $type:ty),*) -> $output:ty;)*) => {
        methods! { $(fn $name(self $(, $arg: $type)*) -> $output { [self.0.$name($($arg[0]),*), self.0.$name($($arg[1]),*)] })* }
    };
}

/// Defines shifts that apply the 128-bit shift of the same name to each half.
macro_rules! shifts {
    ($($name:ident),*) => {
        methods! { $(fn $name(self, a: I, bits: i32) -> I { [self.0.$name(a[0], bits), self.0.$name(a[1], bits)] })* }
    };
}

/// Defines two-operand methods that apply an intrinsic to each half.
macro_rules! intrinsics {
    ($($name:ident = $op:ident),*) => {
        methods! { $(fn $name(self, a: I, b: I) -> I { [$op(a[0], b[0]), $op(a[1], b[1])] })* }
    };
}

impl<T: Token> Floats for Twice<T> {
    const LANES: usize = 8;
    type F = F;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> F {
        // SAFETY: the caller vouches for both quads.
        unsafe { [self.0.read_quads(from, 0), self.0.read_quads(from.add(stride), 0)] }
    }
    halves! {
        add(a: F, b: F) -> F;
        sub(a: F, b: F) -> F;
        mul(a: F, b: F) -> F;
        div(a: F, b: F) -> F;
        min(a: F, b: F) -> F;
        max(a: F, b: F) -> F;
        mul_add(a: F, b: F, c: F) -> F;
        abs(a: F) -> F;
        if_less(a: F, b: F, then: F, otherwise: F) -> F;
        low_bits_to_exponent(a: F) -> F;
        swap_pairs(a: F) -> F;
    }
    methods! {
        fn load_f16(self, from: &[u8]) -> F { [self.0.load_f16(from), self.0.load_f16(&from[8..])] }
        fn load_bf16(self, from: &[u8]) -> F { [self.0.load_bf16(from), self.0.load_bf16(&from[8..])] }
        fn load_i8(self, from: &[u8]) -> F { [self.0.load_i8(from), self.0.load_i8(&from[4..])] }
        fn split_f16(self, a: F) -> [F; 2] {
            let (first, second) = (self.0.split_f16(a[0]), self.0.split_f16(a[1]));
            [[first[0], second[0]], [first[1], second[1]]]
        }
        fn split_bf16(self, a: F) -> [F; 2] {
            cast([self.shl32(cast(a), 16), self.and(cast(a), self.splat32(0xffff_0000))])
        }
        fn store_f16(self, a: F, to: &mut [u8]) -> () {
            self.0.store_f16(a[1], &mut to[8..]);
            self.0.store_f16(a[0], to);
        }
        fn store_bf16(self, a: F, to: &mut [u8]) -> () {
            self.0.store_bf16(a[1], &mut to[8..]);
            self.0.store_bf16(a[0], to);
        }
        fn splat(self, x: f32) -> F { [self.0.splat(x); 2] }
        fn unzip(self, a: F, b: F) -> [F; 2] {
            let (low, high) = (self.0.unzip(a[0], b[0]), self.0.unzip(a[1], b[1]));
            [[low[0], high[0]], [low[1], high[1]]]
        }
        fn transpose_quads(self, rows: [F; 4]) -> [F; 4] {
            let [a, b, c, d] = rows;
            let (low, high) = (self.0.transpose_quads([a[0], b[0], c[0], d[0]]), self.0.transpose_quads([a[1], b[1], c[1], d[1]]));
            [[low[0], high[0]], [low[1], high[1]], [low[2], high[2]], [low[3], high[3]]]
        }
        fn sum(self, a: F) -> f32 { self.0.sum(self.0.add(a[0], a[1])) }
        fn sum4(self, a: [F; 4]) -> [f32; 4] {
            let [a, b, c, d] = a;
            self.0.sum4([self.0.add(a[0], a[1]), self.0.add(b[0], b[1]), self.0.add(c[0], c[1]), self.0.add(d[0], d[1])])
        }
        fn greatest(self, a: F) -> f32 { self.0.greatest(self.0.max(a[0], a[1])) }
    }
}

impl<T: Token> Ints for Twice<T> {
    const MULTIPLY: Multiply = Xmm::<T>::MULTIPLY;
    type I = I;

    halves! {
        pin(a: I) -> I;
        and(a: I, b: I) -> I;
        or(a: I, b: I) -> I;
        xor(a: I, b: I) -> I;
        add8(a: I, b: I) -> I;
        sub8(a: I, b: I) -> I;
        lookup8(table: I, index: I) -> I;
        add16(a: I, b: I) -> I;
        add32(a: I, b: I) -> I;
        to_floats(a: I) -> F;
        mul_words(a: I, b: I) -> I;
        mul_byte_pairs(unsigned: I, signed: I) -> I;
        add_byte_quads(sums: I, unsigned: I, signed: I) -> I;
        add_bf16_pairs(sums: F, a: I, b: I) -> F;
    }
    shifts!(shl16, shr16, sar16, shl32, shr32, sar32);
    methods! {
        fn repeat_quad(self, from: &[u8]) -> I { [read(from); 2] }
        fn splat32(self, x: u32) -> I { [self.0.splat32(x); 2] }
    }
}

impl<T: Token> Eight for Twice<T> {
    intrinsics!(equal8 = _mm_cmpeq_epi8, greater8 = _mm_cmpgt_epi8, mul16 = _mm_mullo_epi16);
    methods! {
        fn abs8(self, a: I) -> I {
            if has!(Ssse3) {
                return [_mm_abs_epi8(a[0]), _mm_abs_epi8(a[1])];
            }
            let negated = self.sub8(self.splat8(0), a);
            [_mm_min_epu8(a[0], negated[0]), _mm_min_epu8(a[1], negated[1])]
        }
        fn times_sign8(self, a: I, sign: I) -> I {
            if has!(Ssse3) {
                return [_mm_sign_epi8(a[0], sign[0]), _mm_sign_epi8(a[1], sign[1])];
            }
            let zero = self.splat8(0);
            self.sub8(self.and(a, self.greater8(sign, zero)), self.and(a, self.greater8(zero, sign)))
        }
        fn shr_each32(self, a: I, bits: [u32; 8]) -> I {
            let mut lanes: [u32; 8] = cast(a);
            for i in 0..8 {
                lanes[i] >>= bits[i];
            }
            cast(lanes)
        }
        fn zip8(self, a: I, b: I) -> [I; 2] {
            let low = [_mm_unpacklo_epi8(a[0], b[0]), _mm_unpacklo_epi8(a[1], b[1])];
            [low, [_mm_unpackhi_epi8(a[0], b[0]), _mm_unpackhi_epi8(a[1], b[1])]]
        }
        fn zip32(self, a: I, b: I) -> [I; 2] {
            let low = [_mm_unpacklo_epi32(a[0], b[0]), _mm_unpacklo_epi32(a[1], b[1])];
            [low, [_mm_unpackhi_epi32(a[0], b[0]), _mm_unpackhi_epi32(a[1], b[1])]]
        }
        fn zip64(self, a: I, b: I) -> [I; 2] {
            let low = [_mm_unpacklo_epi64(a[0], b[0]), _mm_unpacklo_epi64(a[1], b[1])];
            [low, [_mm_unpackhi_epi64(a[0], b[0]), _mm_unpackhi_epi64(a[1], b[1])]]
        }
        fn zip128(self, a: I, b: I) -> [I; 2] { [[a[0], b[0]], [a[1], b[1]]] }
        fn join_quads(self, low: &[u8], high: &[u8]) -> I { [read(low), read(high)] }
        fn spread_pair(self, a: I, pair: usize) -> I {
            if has!(Ssse3) {
                return look_up_pair(self, a, pair);
            }
            let mut quads = a;
            for quad in &mut quads {
                *quad = if pair & 4 == 0 { _mm_unpacklo_epi8(*quad, *quad) } else { _mm_unpackhi_epi8(*quad, *quad) };
                *quad = if pair & 2 == 0 { _mm_unpacklo_epi16(*quad, *quad) } else { _mm_unpackhi_epi16(*quad, *quad) };
            }
            self.zip32(quads, quads)[pair & 1]
        }
        fn widen8(self, bytes: u64) -> I {
            let bytes = _mm_cvtsi64_si128(bytes as i64);
            let words = _mm_unpacklo_epi8(bytes, bytes);
            self.sar32([_mm_unpacklo_epi16(words, words), _mm_unpackhi_epi16(words, words)], 24)
        }
        fn widen16(self, from: &[u8]) -> I {
            let (words, zero) = (read(from), _mm_setzero_si128());
            [_mm_unpacklo_epi16(words, zero), _mm_unpackhi_epi16(words, zero)]
        }
        fn halves_to_floats(self, halves: [u16; 8]) -> F {
            let halves = cast(halves);
            [self.0.widen_f16(halves), self.0.widen_f16(_mm_unpackhi_epi64(halves, halves))]
        }
        fn round(self, a: F) -> I { [_mm_cvtps_epi32(a[0]), _mm_cvtps_epi32(a[1])] }
        fn narrow_to_bytes(self, a: [I; 4]) -> I {
            let (low, high) = (self.narrow_to_words([a[0], a[1]]), self.narrow_to_words([a[2], a[3]]));
            [_mm_packs_epi16(low[0], low[1]), _mm_packs_epi16(high[0], high[1])]
        }
        fn narrow_to_words(self, a: [I; 2]) -> I { [_mm_packs_epi32(a[0][0], a[0][1]), _mm_packs_epi32(a[1][0], a[1][1])] }
    }
}
