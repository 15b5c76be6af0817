//! 512-bit vectors.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::x86_64::*;

use super::{Avx2, LOW_HALVES_FIRST};
use crate::traits::{look_up_each, read, write};
use crate::{Floats, Ints, Multiply, Sixteen, Ymm, binary, has, methods};
use bytemuck::cast;
use std::arch::asm;

/// The 512-bit vector unit of tier `T`.
#[derive(Clone, Copy)]
pub struct Zmm<T>(Ymm<T>);

impl<T: Avx2> Zmm<T> {
    /// Fails to compile for a tier without AVX-512.
    #[inline(always)]
    pub fn new(token: T) -> Self {
        const { assert!(has!(Avx512F) && has!(Avx512Bw) && has!(Avx512Dq) && has!(Avx512Vl)) };
        Self(Ymm::new(token))
    }

    /// Adds the upper half to the lower.
    #[inline(always)]
    fn fold(self, a: __m512) -> __m256 {
        let [low, high] = cast(a);
        self.0.add(low, high)
    }
}

#[target_feature(enable = "avx512f")]
#[inline]
fn opaque(mut a: __m512i) -> __m512i {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {0} */", inout(zmm_reg) a, options(nomem, nostack, preserves_flags)) };
    a
}

#[target_feature(enable = "avx512f")]
#[inline]
fn settled(mut a: __m512) -> __m512 {
    // SAFETY: the assembly is empty.
    unsafe { asm!("/* {0} */", inout(zmm_reg) a, options(nostack, preserves_flags)) };
    a
}

/// The optimiser would split the intrinsic in two to shorten a chain of sums, which halves the rate of a tile.
#[target_feature(enable = "avx512f,avx512vnni")]
#[inline]
fn word_pairs(mut sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
    // SAFETY: the instruction has only these operands.
    unsafe {
        asm!("vpdpwssd {}, {}, {}", inout(zmm_reg) sums, in(zmm_reg) a, in(zmm_reg) b, options(pure, nomem, nostack, preserves_flags));
    }
    sums
}

impl<T: Avx2> Floats for Zmm<T> {
    const LANES: usize = 16;
    type F = __m512;

    #[inline(always)]
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> __m512 {
        // SAFETY: the tier has AVX-512, and the caller vouches for the four quads.
        unsafe {
            let (low, high) = (self.0.read_quads(from, stride), self.0.read_quads(from.add(2 * stride), stride));
            _mm512_insertf32x8::<1>(_mm512_castps256_ps512(low), high)
        }
    }
    #[inline(always)]
    unsafe fn read_pairs(self, from: *const u8, stride: usize) -> [__m512; 2] {
        // SAFETY: the tier has AVX-512, and the caller vouches for the eight quads.
        unsafe {
            let pair = |j: usize| from.add(j * stride).cast::<__m256>().read_unaligned();
            // Pinned, or the optimiser turns these few wide loads back into many narrow ones.
            let (a, b) = (cast(self.pin(cast([pair(0), pair(1)]))), cast(self.pin(cast([pair(2), pair(3)]))));
            [_mm512_shuffle_f32x4::<0x88>(a, b), _mm512_shuffle_f32x4::<0xdd>(a, b)]
        }
    }
    binary!(__m512: add = _mm512_add_ps, sub = _mm512_sub_ps, mul = _mm512_mul_ps, div = _mm512_div_ps);
    binary!(__m512: min = _mm512_min_ps, max = _mm512_max_ps);
    methods! {
        fn load_f16(self, from: &[u8]) -> __m512 { _mm512_cvtph_ps(read(from)) }
        fn load_bf16(self, from: &[u8]) -> __m512 { cast(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(read(from)))) }
        fn load_i8(self, from: &[u8]) -> __m512 { _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(read(from))) }
        fn split_f16(self, a: __m512) -> [__m512; 2] {
            let by_quad = _mm512_shuffle_epi8(cast(a), cast([LOW_HALVES_FIRST; 4]));
            let [low, high] = cast(_mm512_permutexvar_epi64(cast([0_u64, 2, 4, 6, 1, 3, 5, 7]), by_quad));
            [_mm512_cvtph_ps(low), _mm512_cvtph_ps(high)]
        }
        fn split_bf16(self, a: __m512) -> [__m512; 2] {
            cast([self.shl32(cast(a), 16), self.and(cast(a), self.splat32(0xffff_0000))])
        }
        fn store_f16(self, a: __m512, to: &mut [u8]) -> () { write(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a), to) }
        fn store_bf16(self, a: __m512, to: &mut [u8]) -> () {
            // VCVTNEPS2BF16 would flush subnormals, which ggml keeps.
            let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(cast(a)), self.splat32(1));
            let rounded = self.add32(self.add32(cast(a), self.splat32(0x7fff)), odd);
            let nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(a, a);
            let bits = _mm512_mask_or_epi32(rounded, nan, cast(a), self.splat32(0x40_0000));
            write(_mm512_cvtepi32_epi16(_mm512_srli_epi32::<16>(bits)), to);
        }
        fn splat(self, x: f32) -> __m512 { _mm512_set1_ps(x) }
        fn mul_add(self, a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn settle(self, a: __m512) -> __m512 { settled(a) }
        fn abs(self, a: __m512) -> __m512 { _mm512_abs_ps(a) }
        fn if_less(self, a: __m512, b: __m512, then: __m512, otherwise: __m512) -> __m512 {
            _mm512_mask_blend_ps(_mm512_cmp_ps_mask::<_CMP_LT_OQ>(a, b), otherwise, then)
        }
        fn low_bits_to_exponent(self, a: __m512) -> __m512 { cast(_mm512_slli_epi32::<23>(cast(a))) }
        fn swap_pairs(self, a: __m512) -> __m512 { _mm512_permute_ps::<0b10_11_00_01>(a) }
        fn unzip(self, a: __m512, b: __m512) -> [__m512; 2] { [_mm512_shuffle_ps::<0x88>(a, b), _mm512_shuffle_ps::<0xdd>(a, b)] }
        fn transpose_quads(self, rows: [__m512; 4]) -> [__m512; 4] {
            let [a, b, c, d] = rows;
            let (e, f) = (_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d));
            let (g, h) = (_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d));
            [_mm512_shuffle_ps::<0x44>(e, f), _mm512_shuffle_ps::<0xee>(e, f), _mm512_shuffle_ps::<0x44>(g, h), _mm512_shuffle_ps::<0xee>(g, h)]
        }
        fn sum(self, a: __m512) -> f32 { self.0.sum(self.fold(a)) }
        fn sum4(self, a: [__m512; 4]) -> [f32; 4] { self.0.sum4([self.fold(a[0]), self.fold(a[1]), self.fold(a[2]), self.fold(a[3])]) }
        fn greatest(self, a: __m512) -> f32 {
            let [low, high] = cast(a);
            self.0.greatest(self.0.max(low, high))
        }
    }
}

impl<T: Avx2> Ints for Zmm<T> {
    const MULTIPLY: Multiply = if has!(Avx512Vnni) { Multiply::ByteQuads } else { Multiply::BytePairs };
    const BF16: bool = has!(Avx512Bf16);
    const BYTE_TABLES: bool = has!(Avx512Vbmi);
    type I = __m512i;

    binary!(__m512i: add16 = _mm512_add_epi16, add32 = _mm512_add_epi32);
    binary!(__m512i: mul_words = _mm512_madd_epi16, mul_byte_pairs = _mm512_maddubs_epi16);
    binary!(__m512i: and = _mm512_and_si512, or = _mm512_or_si512, xor = _mm512_xor_si512);
    binary!(__m512i: add8 = _mm512_add_epi8, sub8 = _mm512_sub_epi8, lookup8 = _mm512_shuffle_epi8);
    methods! {
        fn shl16(self, a: __m512i, bits: i32) -> __m512i { _mm512_sll_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shr16(self, a: __m512i, bits: i32) -> __m512i { _mm512_srl_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn sar16(self, a: __m512i, bits: i32) -> __m512i { _mm512_sra_epi16(a, _mm_cvtsi32_si128(bits)) }
        fn shl32(self, a: __m512i, bits: i32) -> __m512i { _mm512_sll_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn shr32(self, a: __m512i, bits: i32) -> __m512i { _mm512_srl_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn sar32(self, a: __m512i, bits: i32) -> __m512i { _mm512_sra_epi32(a, _mm_cvtsi32_si128(bits)) }
        fn repeat_quad(self, from: &[u8]) -> __m512i { _mm512_broadcast_i32x4(read(from)) }
        fn lookup128(self, table: &[u8], index: __m512i) -> __m512i {
            if has!(Avx512Vbmi) { _mm512_permutex2var_epi8(read(table), index, read(&table[64..])) } else { look_up_each(table, index) }
        }
        fn if_any8(self, a: __m512i, mask: __m512i, then: __m512i, otherwise: __m512i) -> __m512i {
            _mm512_mask_blend_epi8(_mm512_test_epi8_mask(a, mask), otherwise, then)
        }
        fn splat32(self, x: u32) -> __m512i { _mm512_set1_epi32(x as i32) }
        fn pin(self, a: __m512i) -> __m512i { opaque(a) }
        fn to_floats(self, a: __m512i) -> __m512 { _mm512_cvtepi32_ps(a) }
        fn nearest_bytes(self, a: [__m512; 4]) -> __m512i {
            let first = _mm512_packs_epi32(_mm512_cvtps_epi32(a[0]), _mm512_cvtps_epi32(a[1]));
            let second = _mm512_packs_epi32(_mm512_cvtps_epi32(a[2]), _mm512_cvtps_epi32(a[3]));
            let order = cast([0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
            _mm512_permutexvar_epi32(order, _mm512_packs_epi16(first, second))
        }
        fn add_byte_quads(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            if has!(Avx512Vnni) {
                return _mm512_dpbusd_epi32(sums, unsigned, signed);
            }
            let [sums, u, s]: [[__m256i; 2]; 3] = cast([sums, unsigned, signed]);
            cast([self.0.add_byte_quads(sums[0], u[0], s[0]), self.0.add_byte_quads(sums[1], u[1], s[1])])
        }
        fn add_word_pairs(self, sums: __m512i, a: __m512i, b: __m512i) -> __m512i {
            if has!(Avx512Vnni) { word_pairs(sums, a, b) } else { self.add32(sums, self.mul_words(a, b)) }
        }
        fn add_bf16_pairs(self, sums: __m512, a: __m512i, b: __m512i) -> __m512 {
            if has!(Avx512Bf16) {
                use std::mem::transmute;
                return _mm512_dpbf16_ps(sums, transmute::<__m512i, __m512bh>(a), transmute::<__m512i, __m512bh>(b));
            }
            let (sums, [a, b]): ([__m256; 2], [[__m256i; 2]; 2]) = (cast(sums), cast([a, b]));
            cast([self.0.add_bf16_pairs(sums[0], a[0], b[0]), self.0.add_bf16_pairs(sums[1], a[1], b[1])])
        }
    }
}

impl<T: Avx2> Sixteen for Zmm<T> {
    type Half = Ymm<T>;

    #[inline(always)]
    fn half(self) -> Ymm<T> {
        self.0
    }
    methods! {
        fn shr_quads(self, a: __m512i, bits: [u32; 4]) -> __m512i {
            _mm512_srlv_epi32(a, cast([[bits[0]; 4], [bits[1]; 4], [bits[2]; 4], [bits[3]; 4]]))
        }
        fn place8(self, into: __m512i, from: __m512i, sources: [Option<u8>; 4]) -> __m512i {
            let (mut moved, mut lane) = (0, 0);
            for byte in 0..4 {
                moved |= u64::from(sources[byte].is_some()) << byte;
                lane |= u32::from(sources[byte].unwrap_or(0)) << (8 * byte);
            }
            // Pinned, or the optimiser picks a slower shuffle that crosses quads.
            let index = self.pin(cast([[lane, lane + 0x0404_0404, lane + 0x0808_0808, lane + 0x0c0c_0c0c]; 4]));
            _mm512_mask_shuffle_epi8(into, moved * 0x1111_1111_1111_1111, from, index)
        }
        fn flags8(self, bits: u64) -> __m512i { _mm512_movm_epi8(bits) }
    }
    #[inline(always)]
    fn block_halves<const BLOCK: usize>(self, from: &[u8]) -> __m512 {
        let (masks, order) = const { half_places(BLOCK) };
        let from = from[..7 * BLOCK + 2].as_ptr();
        // SAFETY: the tier has AVX-512, and the masks let through only halves that lie in `from`.
        unsafe {
            let mut words = _mm512_maskz_loadu_epi16(masks[0], from.cast());
            for line in 1..=7 * BLOCK / 64 {
                words = _mm512_mask_loadu_epi16(words, masks[line], from.add(64 * line).cast());
            }
            _mm512_cvtph_ps(_mm512_castsi512_si256(_mm512_permutexvar_epi16(cast(order), self.pin(words))))
        }
    }
}

/// No two blocks start at the same place in their 64 bytes, so all their halves fit in one vector. This gives which
/// words of each 64 bytes they are, and the word for each lane of [`Sixteen::block_halves`].
const fn half_places(block: usize) -> ([u32; 8], [u16; 32]) {
    assert!(block.is_multiple_of(2) && !block.is_multiple_of(16) && block <= 64);
    let (mut masks, mut order, mut lane) = ([0; 8], [0; 32], 0);
    while lane < 16 {
        let word = (lane / 8 * 4 + lane % 4) * block / 2;
        masks[word / 32] |= 1 << (word % 32);
        order[lane] = (word % 32) as u16;
        lane += 1;
    }
    (masks, order)
}
