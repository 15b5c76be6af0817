//! 256-bit vectors: floats from AVX on, integers from AVX2 on.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::x86_64::*;

use super::{Avx2, LOW_HALVES_FIRST};
use crate::traits::{read, write};
use crate::{Eight, Floats, Ints, Multiply, Twice, Xmm, binary, has, methods};
use bytemuck::cast;
use ggml_fat_tiers::Token;

/// The 256-bit vector unit of tier `T`.
#[derive(Clone, Copy)]
pub struct Ymm<T>(T);

impl<T: Token> Ymm<T> {
    /// Fails to compile for a tier without AVX.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        const { assert!(has!(Avx)) };
        Self(token)
    }
}

#[target_feature(enable = "avx")]
#[inline]
fn opaque(mut a: __m256i) -> __m256i {
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) a, options(nomem, nostack, preserves_flags)) };
    a
}

#[target_feature(enable = "avx")]
#[inline]
fn settled(mut a: __m256) -> __m256 {
    // SAFETY: the assembly is empty.
    unsafe { std::arch::asm!("/* {0} */", inout(ymm_reg) a, options(nostack, preserves_flags)) };
    a
}

/// The optimiser would split the intrinsic in two to shorten a chain of sums, which slows a tile.
#[target_feature(enable = "avx2,avxvnni")]
#[inline]
fn word_pairs(mut sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
    // SAFETY: the instruction has only these operands.
    unsafe {
        std::arch::asm!("{{vex}} vpdpwssd {}, {}, {}", inout(ymm_reg) sums, in(ymm_reg) a, in(ymm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

impl<T: Token> Floats for Ymm<T> {
    const LANES: usize = 8;
    type F = __m256;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> __m256 {
        let quad = Xmm::new(self.0);
        // SAFETY: the tier has AVX, and the caller vouches for both quads.
        unsafe { _mm256_set_m128(quad.read_quads(from.add(stride), 0), quad.read_quads(from, 0)) }
    }
    binary!(__m256: add = _mm256_add_ps, sub = _mm256_sub_ps, mul = _mm256_mul_ps, div = _mm256_div_ps);
    binary!(__m256: min = _mm256_min_ps, max = _mm256_max_ps);
    methods! {
        fn load_f16(self, from: &[u8]) -> __m256 {
            if has!(F16c) { _mm256_cvtph_ps(read(from)) } else { cast(Twice::new(self.0).load_f16(from)) }
        }
        fn load_bf16(self, from: &[u8]) -> __m256 {
            if has!(Avx2) {
                cast(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(read(from))))
            } else {
                cast(Twice::new(self.0).load_bf16(from))
            }
        }
        fn load_i8(self, from: &[u8]) -> __m256 {
            if has!(Avx2) {
                _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_cvtsi64_si128(read(from))))
            } else {
                cast(Twice::new(self.0).load_i8(from))
            }
        }
        fn split_f16(self, a: __m256) -> [__m256; 2] {
            if !has!(Avx2) {
                return cast(Twice::new(self.0).split_f16(cast(a)));
            }
            let by_quad = _mm256_shuffle_epi8(cast(a), cast([LOW_HALVES_FIRST; 2]));
            let [low, high] = cast(_mm256_permute4x64_epi64::<0b11_01_10_00>(by_quad));
            [_mm256_cvtph_ps(low), _mm256_cvtph_ps(high)]
        }
        fn split_bf16(self, a: __m256) -> [__m256; 2] {
            let low = if has!(Avx2) {
                cast(_mm256_slli_epi32::<16>(cast(a)))
            } else {
                cast(Twice::new(self.0).split_bf16(cast(a))[0])
            };
            [low, _mm256_and_ps(a, cast([0xffff_0000_u32; 8]))]
        }
        fn store_f16(self, a: __m256, to: &mut [u8]) -> () {
            if has!(F16c) {
                write(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a), to);
            } else {
                Twice::new(self.0).store_f16(cast(a), to);
            }
        }
        fn store_bf16(self, a: __m256, to: &mut [u8]) -> () { Twice::new(self.0).store_bf16(cast(a), to) }
        fn splat(self, x: f32) -> __m256 { _mm256_set1_ps(x) }
        fn mul_add(self, a: __m256, b: __m256, c: __m256) -> __m256 {
            if has!(Fma) { _mm256_fmadd_ps(a, b, c) } else { _mm256_add_ps(_mm256_mul_ps(a, b), c) }
        }
        fn settle(self, a: __m256) -> __m256 { settled(a) }
        fn abs(self, a: __m256) -> __m256 { _mm256_andnot_ps(_mm256_set1_ps(-0.0), a) }
        fn if_less(self, a: __m256, b: __m256, then: __m256, otherwise: __m256) -> __m256 {
            _mm256_blendv_ps(otherwise, then, _mm256_cmp_ps::<_CMP_LT_OQ>(a, b))
        }
        fn low_bits_to_exponent(self, a: __m256) -> __m256 {
            if has!(Avx2) {
                cast(_mm256_slli_epi32::<23>(cast(a)))
            } else {
                cast(Twice::new(self.0).low_bits_to_exponent(cast(a)))
            }
        }
        fn swap_pairs(self, a: __m256) -> __m256 { _mm256_permute_ps::<0b10_11_00_01>(a) }
        fn unzip(self, a: __m256, b: __m256) -> [__m256; 2] { [_mm256_shuffle_ps::<0x88>(a, b), _mm256_shuffle_ps::<0xdd>(a, b)] }
        fn transpose_quads(self, rows: [__m256; 4]) -> [__m256; 4] {
            let [a, b, c, d] = rows;
            let (e, f) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
            let (g, h) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
            [_mm256_shuffle_ps::<0x44>(e, f), _mm256_shuffle_ps::<0xee>(e, f), _mm256_shuffle_ps::<0x44>(g, h), _mm256_shuffle_ps::<0xee>(g, h)]
        }
        fn sum(self, a: __m256) -> f32 { Twice::new(self.0).sum(cast(a)) }
        fn sum4(self, a: [__m256; 4]) -> [f32; 4] {
            let low = _mm256_add_ps(_mm256_unpacklo_ps(a[0], a[1]), _mm256_unpackhi_ps(a[0], a[1]));
            let high = _mm256_add_ps(_mm256_unpacklo_ps(a[2], a[3]), _mm256_unpackhi_ps(a[2], a[3]));
            let [x, y] = cast(_mm256_add_ps(_mm256_shuffle_ps::<0x44>(low, high), _mm256_shuffle_ps::<0xee>(low, high)));
            cast(Xmm::new(self.0).add(x, y))
        }
        fn greatest(self, a: __m256) -> f32 { Twice::new(self.0).greatest(cast(a)) }
    }
}

impl<T: Avx2> Ints for Ymm<T> {
    const MULTIPLY: Multiply =
        if has!(AvxVnni) || has!(Avx512Vnni) { Multiply::ByteQuads } else { Multiply::BytePairs };
    type I = __m256i;

    binary!(__m256i: add16 = _mm256_add_epi16, add32 = _mm256_add_epi32);
    binary!(__m256i: mul_words = _mm256_madd_epi16, mul_byte_pairs = _mm256_maddubs_epi16);
    binary!(__m256i: and = _mm256_and_si256, or = _mm256_or_si256, xor = _mm256_xor_si256);
    binary!(__m256i: add8 = _mm256_add_epi8, sub8 = _mm256_sub_epi8, lookup8 = _mm256_shuffle_epi8);
    methods! {
        fn shl16(self, a: __m256i, bits: i32) -> __m256i { _mm256_sll_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shr16(self, a: __m256i, bits: i32) -> __m256i { _mm256_srl_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn sar16(self, a: __m256i, bits: i32) -> __m256i { _mm256_sra_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shl32(self, a: __m256i, bits: i32) -> __m256i { _mm256_sll_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn shr32(self, a: __m256i, bits: i32) -> __m256i { _mm256_srl_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn sar32(self, a: __m256i, bits: i32) -> __m256i { _mm256_sra_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn repeat_quad(self, from: &[u8]) -> __m256i { _mm256_broadcastsi128_si256(read(from)) }
        fn splat32(self, x: u32) -> __m256i { _mm256_set1_epi32(x as i32) }
        fn pin(self, a: __m256i) -> __m256i { opaque(a) }
        fn to_floats(self, a: __m256i) -> __m256 { _mm256_cvtepi32_ps(a) }
        fn add_signed_quads(self, sums: __m256i, a: __m256i, x: __m256i) -> __m256i {
            self.add_word_pairs(sums, self.mul_byte_pairs(_mm256_abs_epi8(a), _mm256_sign_epi8(x, a)), self.splat32(0x1_0001))
        }
        fn add_byte_quads(self, sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
            if has!(Avx512Vnni) {
                _mm256_dpbusd_epi32(sums, unsigned, signed)
            } else if has!(AvxVnni) {
                _mm256_dpbusd_avx_epi32(sums, unsigned, signed)
            } else {
                cast(Twice::new(self.0).add_byte_quads(cast(sums), cast(unsigned), cast(signed)))
            }
        }
        fn add_word_pairs(self, sums: __m256i, a: __m256i, b: __m256i) -> __m256i {
            if has!(Avx512Vnni) {
                _mm256_dpwssd_epi32(sums, a, b)
            } else if has!(AvxVnni) {
                word_pairs(sums, a, b)
            } else {
                self.add32(sums, self.mul_words(a, b))
            }
        }
        fn add_bf16_pairs(self, sums: __m256, a: __m256i, b: __m256i) -> __m256 {
            cast(Twice::new(self.0).add_bf16_pairs(cast(sums), cast(a), cast(b)))
        }
    }
}

const EVEN_BYTES: [u8; 16] = [0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30];
/// The shuffle that transposes a quad as 4 x 4 bytes.
const TRANSPOSED: [u8; 16] = [0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15];

impl<T: Avx2> Eight for Ymm<T> {
    const IS_WHOLE: bool = true;

    binary!(__m256i: equal8 = _mm256_cmpeq_epi8, greater8 = _mm256_cmpgt_epi8);
    binary!(__m256i: times_sign8 = _mm256_sign_epi8, mul16 = _mm256_mullo_epi16);
    methods! {
        fn abs8(self, a: __m256i) -> __m256i { _mm256_abs_epi8(a) }
        fn shr_each32(self, a: __m256i, bits: [u32; 8]) -> __m256i { _mm256_srlv_epi32(a, cast(bits)) }
        fn zip8(self, a: __m256i, b: __m256i) -> [__m256i; 2] { [_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)] }
        fn zip32(self, a: __m256i, b: __m256i) -> [__m256i; 2] { [_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)] }
        fn zip64(self, a: __m256i, b: __m256i) -> [__m256i; 2] { [_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)] }
        fn zip128(self, a: __m256i, b: __m256i) -> [__m256i; 2] {
            [_mm256_permute2x128_si256::<0x20>(a, b), _mm256_permute2x128_si256::<0x31>(a, b)]
        }
        fn join_quads(self, low: &[u8], high: &[u8]) -> __m256i { _mm256_set_m128i(read(high), read(low)) }
        fn crumbs(self, words: [u32; 2]) -> __m256i {
            let words = _mm256_blend_epi32::<0xf0>(opaque(self.splat32(words[0])), opaque(self.splat32(words[1])));
            let spread = if has!(Avx512Vbmi) {
                _mm256_multishift_epi64_epi8(cast([EVEN_BYTES; 2]), words)
            } else {
                self.lookup8(self.shr_each32(words, [0, 2, 4, 6, 0, 2, 4, 6]), cast([TRANSPOSED; 2]))
            };
            self.and(spread, self.splat8(3))
        }
        fn widen8(self, bytes: u64) -> __m256i { _mm256_cvtepi8_epi32(_mm_cvtsi64_si128(bytes as i64)) }
        fn widen16(self, from: &[u8]) -> __m256i { _mm256_cvtepu16_epi32(read(from)) }
        fn halves_to_floats(self, halves: [u16; 8]) -> __m256 { _mm256_cvtph_ps(cast(halves)) }
        fn round(self, a: __m256) -> __m256i { _mm256_cvtps_epi32(a) }
        fn narrow_to_bytes(self, a: [__m256i; 4]) -> __m256i {
            let by_quad = _mm256_packs_epi16(_mm256_packs_epi32(a[0], a[1]), _mm256_packs_epi32(a[2], a[3]));
            _mm256_permutevar8x32_epi32(by_quad, cast([0, 4, 1, 5, 2, 6, 3, 7]))
        }
        fn narrow_to_words(self, a: [__m256i; 2]) -> __m256i {
            _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi32(a[0], a[1]))
        }
    }
}
