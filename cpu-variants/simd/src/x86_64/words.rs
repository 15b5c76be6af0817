//! [`Words`], for each register width.

#[allow(clippy::wildcard_imports, reason = "the module is a list of intrinsics")]
use std::arch::x86_64::*;

use super::{Avx2, Xmm, Ymm, Zmm};
use crate::traits::read;
use crate::{Words, binary, has, methods};
use ggml_fat_tiers::Token;

impl<T: Token> Words for Xmm<T> {
    methods! {
        fn load_high_bytes(self, from: &[u8]) -> __m128i {
            _mm_unpacklo_epi8(_mm_setzero_si128(), _mm_cvtsi64_si128(read(from)))
        }
        fn scale16(self, a: __m128i, b: __m128i) -> __m128i {
            if has!(Ssse3) {
                return _mm_mulhrs_epi16(a, b);
            }
            let twice = _mm_add_epi16(b, b);
            _mm_add_epi16(_mm_mulhi_epi16(a, twice), _mm_srli_epi16::<15>(_mm_mullo_epi16(a, twice)))
        }
    }
}

impl<T: Avx2> Words for Ymm<T> {
    binary!(__m256i: scale16 = _mm256_mulhrs_epi16);
    methods! {
        fn load_high_bytes(self, from: &[u8]) -> __m256i { _mm256_slli_epi16::<8>(_mm256_cvtepu8_epi16(read(from))) }
    }
}

impl<T: Avx2> Words for Zmm<T> {
    binary!(__m512i: scale16 = _mm512_mulhrs_epi16);
    methods! {
        fn load_high_bytes(self, from: &[u8]) -> __m512i { _mm512_slli_epi16::<8>(_mm512_cvtepu8_epi16(read(from))) }
    }
}
