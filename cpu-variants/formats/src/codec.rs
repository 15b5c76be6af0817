//! Converting whole rows between `f32` and any type.

use crate::DType;
use crate::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};

impl DType {
    /// Decodes `bytes`, which must hold exactly `values.len()` elements in whole blocks.
    pub fn dequantize(self, bytes: &[u8], values: &mut [f32]) {
        assert_eq!(bytes.len(), self.row_bytes(values.len()));
        for (value, bytes) in values.iter_mut().zip(bytes.chunks_exact(self.block_bytes())) {
            *value = match (self, bytes) {
                (Self::F32, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]),
                (Self::F16, &[a, b]) => f16_to_f32(u16::from_le_bytes([a, b])),
                (Self::BF16, &[a, b]) => bf16_to_f32(u16::from_le_bytes([a, b])),
                _ => unimplemented!("{self}"),
            };
        }
    }

    /// Whether [`quantize`](Self::quantize) can write the type.
    pub fn can_quantize(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16)
    }

    /// Encodes `values`, which must be whole blocks, into exactly as many `bytes` as they need.
    pub fn quantize(self, values: &[f32], bytes: &mut [u8]) {
        assert_eq!(bytes.len(), self.row_bytes(values.len()));
        for (&value, bytes) in values.iter().zip(bytes.chunks_exact_mut(self.block_bytes())) {
            match self {
                Self::F32 => bytes.copy_from_slice(&value.to_le_bytes()),
                Self::F16 => bytes.copy_from_slice(&f32_to_f16(value).to_le_bytes()),
                Self::BF16 => bytes.copy_from_slice(&f32_to_bf16(value).to_le_bytes()),
                _ => unimplemented!("{self}"),
            }
        }
    }
}
