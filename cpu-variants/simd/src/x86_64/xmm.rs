//! 128-bit vectors: SSE2, and what later tiers add to it.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::x86_64::*;

use crate::traits::{read, write};
use crate::{Floats, Ints, Multiply, binary, has, methods};
use bytemuck::cast;
use ggml_fat_tiers::Token;

/// The 128-bit vector unit of tier `T`.
#[derive(Clone, Copy)]
pub struct Xmm<T>(pub(crate) T);

impl<T: Token> Xmm<T> {
    /// Every tier has one.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        Self(token)
    }
}

/// Steps that the wider units share.
pub(crate) trait Steps {
    /// `if mask { then } else { otherwise }`, bit by bit.
    fn select(self, mask: __m128i, then: __m128i, otherwise: __m128i) -> __m128i;
    /// Widens the four halves in the low 64 bits.
    fn widen_f16(self, halves: __m128i) -> __m128;
    /// Keeps the high 16 bits of each lane, in the low 64 bits.
    fn high_words(self, a: __m128i) -> u64;
}

impl<T: Token> Steps for Xmm<T> {
    methods! {
        fn select(self, mask: __m128i, then: __m128i, otherwise: __m128i) -> __m128i {
            _mm_or_si128(_mm_and_si128(mask, then), _mm_andnot_si128(mask, otherwise))
        }
        fn widen_f16(self, halves: __m128i) -> __m128 {
            if has!(F16c) {
                return _mm_cvtph_ps(halves);
            }
            // No step has a subnormal operand, which older cores would handle in microcode.
            let high = _mm_unpacklo_epi16(_mm_setzero_si128(), halves);
            let sign = _mm_and_si128(high, _mm_set1_epi32(i32::MIN));
            let shifted = _mm_srli_epi32::<3>(_mm_xor_si128(high, sign));
            let rebias = _mm_set1_epi32(112 << 23);
            let special = _mm_and_si128(_mm_cmpgt_epi32(shifted, _mm_set1_epi32((31 << 23) - 1)), rebias);
            let normal = _mm_add_epi32(_mm_add_epi32(shifted, rebias), special);
            let least_normal = _mm_set1_epi32(113 << 23);
            let subnormal = _mm_sub_ps(cast(_mm_or_si128(shifted, least_normal)), cast(least_normal));
            let is_subnormal = _mm_cmplt_epi32(shifted, _mm_set1_epi32(1 << 23));
            cast(_mm_or_si128(self.select(is_subnormal, cast(subnormal), normal), sign))
        }
        fn high_words(self, a: __m128i) -> u64 {
            let words = _mm_srai_epi32::<16>(a);
            _mm_cvtsi128_si64(_mm_packs_epi32(words, words)) as u64
        }
    }
}

impl<T: Token> Floats for Xmm<T> {
    const LANES: usize = 4;
    type F = __m128;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, _stride: usize) -> __m128 {
        // SAFETY: the caller vouches for the quad.
        unsafe { from.cast::<__m128>().read_unaligned() }
    }
    binary!(__m128: add = _mm_add_ps, sub = _mm_sub_ps, mul = _mm_mul_ps, div = _mm_div_ps);
    binary!(__m128: min = _mm_min_ps, max = _mm_max_ps);
    methods! {
        fn load_f16(self, from: &[u8]) -> __m128 { self.widen_f16(_mm_cvtsi64_si128(read(from))) }
        fn load_bf16(self, from: &[u8]) -> __m128 {
            cast(_mm_unpacklo_epi16(_mm_setzero_si128(), _mm_cvtsi64_si128(read(from))))
        }
        fn load_i8(self, from: &[u8]) -> __m128 {
            let bytes = _mm_cvtsi32_si128(read(from));
            if has!(Sse41) {
                return _mm_cvtepi32_ps(_mm_cvtepi8_epi32(bytes));
            }
            let words = _mm_unpacklo_epi8(bytes, bytes);
            _mm_cvtepi32_ps(_mm_srai_epi32::<24>(_mm_unpacklo_epi16(words, words)))
        }
        fn split_f16(self, a: __m128) -> [__m128; 2] {
            let (low, high) = (_mm_srai_epi32::<16>(_mm_slli_epi32::<16>(cast(a))), _mm_srai_epi32::<16>(cast(a)));
            [self.widen_f16(_mm_packs_epi32(low, low)), self.widen_f16(_mm_packs_epi32(high, high))]
        }
        fn split_bf16(self, a: __m128) -> [__m128; 2] {
            cast([self.shl32(cast(a), 16), self.and(cast(a), self.splat32(0xffff_0000))])
        }
        fn store_f16(self, a: __m128, to: &mut [u8]) -> () {
            if has!(F16c) {
                return write(_mm_cvtsi128_si64(_mm_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a)), to);
            }
            let bits: __m128i = cast(self.abs(a));
            let half = _mm_set1_ps(0.5);
            let subnormal = _mm_sub_epi32(cast(_mm_add_ps(cast(bits), half)), cast(half));
            let odd = _mm_and_si128(_mm_srli_epi32::<13>(bits), _mm_set1_epi32(1));
            let rounded = _mm_add_epi32(_mm_add_epi32(bits, _mm_set1_epi32(0xfff - (112 << 23))), odd);
            let is_subnormal = _mm_cmplt_epi32(bits, _mm_set1_epi32(113 << 23));
            let finite = self.select(is_subnormal, subnormal, _mm_srli_epi32::<13>(rounded));
            let quiet = _mm_and_si128(cast(_mm_cmpunord_ps(a, a)), _mm_set1_epi32(0x200));
            let fits = _mm_cmplt_epi32(bits, _mm_set1_epi32(143 << 23));
            let magnitude = self.select(fits, finite, _mm_or_si128(quiet, _mm_set1_epi32(0x7c00)));
            write(self.high_words(_mm_or_si128(_mm_slli_epi32::<16>(magnitude), _mm_xor_si128(cast(a), bits))), to);
        }
        fn store_bf16(self, a: __m128, to: &mut [u8]) -> () {
            let odd = _mm_and_si128(_mm_srli_epi32::<16>(cast(a)), _mm_set1_epi32(1));
            let rounded = _mm_add_epi32(_mm_add_epi32(cast(a), _mm_set1_epi32(0x7fff)), odd);
            let quiet = _mm_or_si128(cast(a), _mm_set1_epi32(0x40_0000));
            write(self.high_words(self.select(cast(_mm_cmpunord_ps(a, a)), quiet, rounded)), to);
        }
        fn splat(self, x: f32) -> __m128 { _mm_set1_ps(x) }
        fn mul_add(self, a: __m128, b: __m128, c: __m128) -> __m128 {
            if has!(Fma) { _mm_fmadd_ps(a, b, c) } else { _mm_add_ps(_mm_mul_ps(a, b), c) }
        }
        fn settle(self, a: __m128) -> __m128 {
            let mut a = a;
            std::arch::asm!("/* {0} */", inout(xmm_reg) a, options(nostack, preserves_flags));
            a
        }
        fn abs(self, a: __m128) -> __m128 { _mm_andnot_ps(_mm_set1_ps(-0.0), a) }
        fn if_less(self, a: __m128, b: __m128, then: __m128, otherwise: __m128) -> __m128 {
            cast(self.select(cast(_mm_cmplt_ps(a, b)), cast(then), cast(otherwise)))
        }
        fn low_bits_to_exponent(self, a: __m128) -> __m128 { cast(_mm_slli_epi32::<23>(cast(a))) }
        fn swap_pairs(self, a: __m128) -> __m128 { _mm_shuffle_ps::<0b10_11_00_01>(a, a) }
        fn unzip(self, a: __m128, b: __m128) -> [__m128; 2] { [_mm_shuffle_ps::<0x88>(a, b), _mm_shuffle_ps::<0xdd>(a, b)] }
        fn transpose_quads(self, rows: [__m128; 4]) -> [__m128; 4] {
            let [a, b, c, d] = rows;
            let (e, f, g, h) = (_mm_unpacklo_ps(a, b), _mm_unpacklo_ps(c, d), _mm_unpackhi_ps(a, b), _mm_unpackhi_ps(c, d));
            [_mm_movelh_ps(e, f), _mm_movehl_ps(f, e), _mm_movelh_ps(g, h), _mm_movehl_ps(h, g)]
        }
        fn sum(self, a: __m128) -> f32 {
            let pairs = _mm_add_ps(a, _mm_movehl_ps(a, a));
            _mm_cvtss_f32(_mm_add_ss(pairs, self.swap_pairs(pairs)))
        }
        fn sum4(self, a: [__m128; 4]) -> [f32; 4] {
            let low = _mm_add_ps(_mm_unpacklo_ps(a[0], a[1]), _mm_unpackhi_ps(a[0], a[1]));
            let high = _mm_add_ps(_mm_unpacklo_ps(a[2], a[3]), _mm_unpackhi_ps(a[2], a[3]));
            cast(_mm_add_ps(_mm_movelh_ps(low, high), _mm_movehl_ps(high, low)))
        }
        fn greatest(self, a: __m128) -> f32 {
            let pairs = _mm_max_ps(a, _mm_movehl_ps(a, a));
            _mm_cvtss_f32(_mm_max_ss(pairs, self.swap_pairs(pairs)))
        }
    }
}

impl<T: Token> Ints for Xmm<T> {
    const MULTIPLY: Multiply = if has!(Ssse3) { Multiply::BytePairs } else { Multiply::Words };
    type I = __m128i;

    binary!(__m128i: add16 = _mm_add_epi16, add32 = _mm_add_epi32, mul_words = _mm_madd_epi16);
    binary!(__m128i: and = _mm_and_si128, or = _mm_or_si128, xor = _mm_xor_si128);
    binary!(__m128i: add8 = _mm_add_epi8, sub8 = _mm_sub_epi8);
    methods! {
        fn shl16(self, a: __m128i, bits: i32) -> __m128i { _mm_sll_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shr16(self, a: __m128i, bits: i32) -> __m128i { _mm_srl_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn sar16(self, a: __m128i, bits: i32) -> __m128i { _mm_sra_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shl32(self, a: __m128i, bits: i32) -> __m128i { _mm_sll_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn shr32(self, a: __m128i, bits: i32) -> __m128i { _mm_srl_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn sar32(self, a: __m128i, bits: i32) -> __m128i { _mm_sra_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn repeat_quad(self, from: &[u8]) -> __m128i { read(from) }
        fn lookup8(self, table: __m128i, index: __m128i) -> __m128i {
            if has!(Ssse3) {
                return _mm_shuffle_epi8(table, index);
            }
            let (table, mut bytes): ([u8; 16], [u8; 16]) = (cast(table), cast(index));
            for byte in &mut bytes {
                *byte = table[usize::from(*byte & 15)];
            }
            cast(bytes)
        }
        fn splat32(self, x: u32) -> __m128i { _mm_set1_epi32(x as i32) }
        fn pin(self, a: __m128i) -> __m128i {
            let mut a = a;
            std::arch::asm!("/* {0} */", inout(xmm_reg) a, options(nomem, nostack, preserves_flags));
            a
        }
        fn to_floats(self, a: __m128i) -> __m128 { _mm_cvtepi32_ps(a) }
        fn mul_byte_pairs(self, unsigned: __m128i, signed: __m128i) -> __m128i {
            if has!(Ssse3) {
                return _mm_maddubs_epi16(unsigned, signed);
            }
            let [u0, u1, s0, s1] = split_bytes(unsigned, signed);
            _mm_adds_epi16(_mm_mullo_epi16(u0, s0), _mm_mullo_epi16(u1, s1))
        }
        fn add_signed_quads(self, sums: __m128i, a: __m128i, x: __m128i) -> __m128i {
            if !has!(Ssse3) {
                return crate::traits::signed_quads_by_pairs(self, sums, a, x);
            }
            self.add_word_pairs(sums, self.mul_byte_pairs(_mm_abs_epi8(a), _mm_sign_epi8(x, a)), self.splat32(0x1_0001))
        }
        fn add_byte_quads(self, sums: __m128i, unsigned: __m128i, signed: __m128i) -> __m128i {
            let [u0, u1, s0, s1] = split_bytes(unsigned, signed);
            _mm_add_epi32(sums, _mm_add_epi32(_mm_madd_epi16(u0, s0), _mm_madd_epi16(u1, s1)))
        }
        fn add_bf16_pairs(self, sums: __m128, a: __m128i, b: __m128i) -> __m128 {
            let high = _mm_set1_epi32(-0x1_0000);
            let sums = self.mul_add(cast(_mm_and_si128(a, high)), cast(_mm_and_si128(b, high)), sums);
            self.mul_add(cast(_mm_slli_epi32::<16>(a)), cast(_mm_slli_epi32::<16>(b)), sums)
        }
    }
}

/// The even and odd bytes of each operand, widened to 16 bits.
#[inline(always)]
fn split_bytes(unsigned: __m128i, signed: __m128i) -> [__m128i; 4] {
    // SAFETY: SSE2 is baseline.
    unsafe {
        let (even, odd) = (_mm_and_si128(unsigned, _mm_set1_epi16(0xff)), _mm_srli_epi16::<8>(unsigned));
        [even, odd, _mm_srai_epi16::<8>(_mm_slli_epi16::<8>(signed)), _mm_srai_epi16::<8>(signed)]
    }
}
