//! Converting whole rows between `f32` and any type.

use crate::DType;
use crate::blocks::{fp4, iq1, iq2, iq3, iq4, k_affine, k_symmetric, low_bit, q4_q5, q8, ternary};
use crate::float::{
    bf16_to_f32, e4m3_to_f32, e5m2_to_f32, f16_to_f32, f32_to_bf16, f32_to_e4m3, f32_to_e5m2, f32_to_f16,
};

/// Writes both directions from one table: a pair of functions on an element's bytes, or a pair on a block.
macro_rules! codecs {
    (
        elements { $($plain:ident: $read:expr, $write:expr;)* }
        blocks { $($quantized:ident: $decode:expr, $encode:expr;)* }
    ) => {
        fn decode(dtype: DType, bytes: &[u8], values: &mut [f32]) {
            match dtype {
                $(DType::$plain => {
                    let elements = bytes.as_chunks::<{ DType::$plain.block_bytes() }>().0;
                    values.iter_mut().zip(elements.iter().copied().map($read)).for_each(|(to, from)| *to = from);
                })*
                $(DType::$quantized => {
                    let blocks = bytes.chunks_exact(DType::$quantized.block_bytes());
                    for (block, values) in blocks.zip(values.chunks_exact_mut(DType::$quantized.block_len())) {
                        $decode(block, values);
                    }
                })*
            }
        }

        fn encode(dtype: DType, values: &[f32], bytes: &mut [u8]) {
            match dtype {
                $(DType::$plain => {
                    let elements = bytes.as_chunks_mut::<{ DType::$plain.block_bytes() }>().0;
                    elements.iter_mut().zip(values.iter().copied().map($write)).for_each(|(to, from)| *to = from);
                })*
                $(DType::$quantized => {
                    let blocks = bytes.chunks_exact_mut(DType::$quantized.block_bytes());
                    for (block, values) in blocks.zip(values.chunks_exact(DType::$quantized.block_len())) {
                        block.fill(0);
                        $encode(values, block);
                    }
                })*
            }
        }
    };
}

codecs! {
    elements {
        F32: f32::from_le_bytes, f32::to_le_bytes;
        F16: |b| f16_to_f32(u16::from_le_bytes(b)), |v| f32_to_f16(v).to_le_bytes();
        BF16: |b| bf16_to_f32(u16::from_le_bytes(b)), |v| f32_to_bf16(v).to_le_bytes();
        F64: |b| f64::from_le_bytes(b) as f32, |v| f64::from(v).to_le_bytes();
        F8_E4M3: |[b]| e4m3_to_f32(b), |v| [f32_to_e4m3(v)];
        F8_E5M2: |[b]| e5m2_to_f32(b), |v| [f32_to_e5m2(v)];
        I8: |b| f32::from(i8::from_le_bytes(b)), |v| (v as i8).to_le_bytes();
        I16: |b| f32::from(i16::from_le_bytes(b)), |v| (v as i16).to_le_bytes();
        I32: |b| i32::from_le_bytes(b) as f32, |v| (v as i32).to_le_bytes();
        I64: |b| i64::from_le_bytes(b) as f32, |v| (v as i64).to_le_bytes();
    }
    blocks {
        Q1_0: low_bit::decode_q1_0, low_bit::encode_q1_0;
        Q2_0: low_bit::decode_q2_0, low_bit::encode_q2_0;
        Q4_0: q4_q5::decode_centred::<4>, q4_q5::encode_centred::<4>;
        Q4_1: q4_q5::decode_offset::<4>, q4_q5::encode_offset::<4>;
        Q5_0: q4_q5::decode_centred::<5>, q4_q5::encode_centred::<5>;
        Q5_1: q4_q5::decode_offset::<5>, q4_q5::encode_offset::<5>;
        Q8_0: q8::decode_q8_0, q8::encode_q8_0;
        Q8_1: q8::decode_q8_1, q8::encode_q8_1;
        Q8_K: q8::decode_q8_k, q8::encode_q8_k;
        Q2_K: k_affine::decode_q2_k, k_affine::encode_q2_k;
        Q3_K: k_symmetric::decode_q3_k, k_symmetric::encode_q3_k;
        Q4_K: k_affine::decode_q4_k, k_affine::encode_q4_k;
        Q5_K: k_affine::decode_q5_k, k_affine::encode_q5_k;
        Q6_K: k_symmetric::decode_q6_k, k_symmetric::encode_q6_k;
        IQ1_S: iq1::decode_iq1_s, iq1::encode_iq1_s;
        IQ1_M: iq1::decode_iq1_m, iq1::encode_iq1_m;
        IQ2_XXS: iq2::decode_iq2_xxs, iq2::encode_iq2_xxs;
        IQ2_XS: iq2::decode_iq2_xs, iq2::encode_iq2_xs;
        IQ2_S: iq2::decode_iq2_s, iq2::encode_iq2_s;
        IQ3_XXS: iq3::decode_iq3_xxs, iq3::encode_iq3_xxs;
        IQ3_S: iq3::decode_iq3_s, iq3::encode_iq3_s;
        IQ4_NL: iq4::decode_iq4_nl, iq4::encode_iq4_nl;
        IQ4_XS: iq4::decode_iq4_xs, iq4::encode_iq4_xs;
        TQ1_0: ternary::decode_tq1_0, ternary::encode_tq1_0;
        TQ2_0: ternary::decode_tq2_0, ternary::encode_tq2_0;
        MXFP4: fp4::decode_mxfp4, fp4::encode_mxfp4;
        NVFP4: fp4::decode_nvfp4, fp4::encode_nvfp4;
    }
}

impl DType {
    /// Decodes `bytes`, which must hold exactly `values.len()` elements in whole blocks.
    pub fn dequantize(self, bytes: &[u8], values: &mut [f32]) {
        self.assert_row(values.len(), bytes.len());
        decode(self, bytes, values);
    }

    /// Whether [`quantize`](Self::quantize) can write the type. Every type in this release can be written.
    pub fn can_quantize(self) -> bool {
        true
    }

    /// Whether ggml finds this type's scales by a search. If so, [`quantize`](Self::quantize) writes valid blocks of
    /// somewhat greater error; if not, it writes the very bytes that ggml's `from_float_ref` does.
    pub const fn quantizer_is_search(self) -> bool {
        use DType::{IQ1_M, IQ1_S, IQ2_S, IQ2_XS, IQ2_XXS, IQ3_S, IQ3_XXS, IQ4_NL, IQ4_XS};
        matches!(self, Self::Q2_K | Self::Q3_K | Self::Q4_K | Self::Q5_K | Self::Q6_K)
            || matches!(self, IQ1_S | IQ1_M | IQ2_XXS | IQ2_XS | IQ2_S | IQ3_XXS | IQ3_S | IQ4_NL | IQ4_XS)
    }

    /// Encodes `values`, which must be whole blocks, into exactly as many `bytes` as they need. Integers truncate
    /// toward zero, and saturate.
    pub fn quantize(self, values: &[f32], bytes: &mut [u8]) {
        self.assert_row(values.len(), bytes.len());
        encode(self, values, bytes);
    }

    #[track_caller]
    fn assert_row(self, values: usize, bytes: usize) {
        let whole = values & (self.block_len() - 1) == 0 && bytes == self.row_bytes(values);
        assert!(whole, "{values} values are not {bytes} bytes of whole {self} blocks");
    }
}
