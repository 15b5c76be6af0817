//! Quantised blocks made from random bytes. That is far quicker than quantising, and reaches every code.

use super::Input;
use crate::DType;
use crate::random::Random;
use ggml_fat_formats::float::{f32_to_f16, f32_to_ue4m3};

/// Where a format keeps the fields that cannot be any bytes.
#[derive(Clone, Copy)]
enum Scale {
    /// An `f16` at this offset.
    Half(usize),
    /// An `f16` at this offset, then another for the minimum, which centres the values if it is this many times the first.
    HalfAndMinimum(usize, f64),
    /// An `f16` spread over the top nibbles of the last four words.
    Nibbles,
    /// A power of two in the first byte.
    Exponent,
    /// Four E4M3 bytes.
    Bytes,
}

impl Scale {
    /// `None` for a type that has no scale, or whose blocks also hold sums of their codes.
    fn of(dtype: DType) -> Option<Self> {
        Some(match dtype {
            DType::Q8_1 | DType::Q8_K => return None,
            DType::Q4_1 => Self::HalfAndMinimum(0, -7.5),
            DType::Q5_1 => Self::HalfAndMinimum(0, -15.5),
            DType::Q2_K => Self::HalfAndMinimum(80, 1.5),
            DType::Q4_K => Self::HalfAndMinimum(0, 7.5),
            DType::Q5_K => Self::HalfAndMinimum(0, 15.5),
            DType::Q3_K | DType::Q6_K | DType::TQ1_0 | DType::TQ2_0 => Self::Half(dtype.block_bytes() - 2),
            DType::IQ1_M => Self::Nibbles,
            DType::MXFP4 => Self::Exponent,
            DType::NVFP4 => Self::Bytes,
            _ if dtype.is_quantized() => Self::Half(0),
            _ => return None,
        })
    }

    /// Gives a block a scale between half of `greatest` and all of it.
    fn set(self, block: &mut [u8], greatest: f64, random: &mut Random) {
        let scale = greatest * random.between(0.5, 1.0);
        let half = |value: f64| f32_to_f16(value as f32).to_le_bytes();
        match self {
            Self::Half(at) => block[at..at + 2].copy_from_slice(&half(scale * random.sign())),
            Self::HalfAndMinimum(at, ratio) => {
                block[at..at + 2].copy_from_slice(&half(scale));
                block[at + 2..at + 4].copy_from_slice(&half(scale * ratio * random.between(0.8, 1.2)));
            }
            Self::Nibbles => {
                let bits = f32_to_f16(scale as f32);
                for (n, word) in block[48..].chunks_exact_mut(2).enumerate() {
                    word[1] = word[1] & 15 | ((bits >> (4 * n)) as u8) << 4;
                }
            }
            Self::Exponent => block[0] = (scale.log2() + 127.5) as u8,
            Self::Bytes => block[..4].fill_with(|| f32_to_ue4m3((greatest * random.between(0.25, 1.0)) as f32)),
        }
    }
}

/// Makes rows of one type.
pub struct Maker {
    dtype: DType,
    scale: Scale,
    /// The scale at which the values reach the magnitude asked for.
    greatest: f64,
    saturated: bool,
}

impl Maker {
    /// `None` if such an input must be quantised from floats.
    pub fn new(dtype: DType, input: Input) -> Option<Self> {
        let (magnitude, saturated) = match input {
            Input::Between(_, high) => (high.abs(), false),
            Input::Peaks(magnitude) => (magnitude, true),
            _ => return None,
        };
        let trial = Self { dtype, scale: Scale::of(dtype)?, greatest: 1.0, saturated: false };
        let mut values = [0.0; 1024];
        dtype.dequantize(&trial.row(&mut Random::new(0), values.len()), &mut values);
        let peak = values.iter().fold(0.0, |peak: f32, value| peak.max(value.abs()));
        Some(Self { greatest: magnitude / f64::from(peak), saturated, ..trial })
    }

    pub fn row(&self, random: &mut Random, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; self.dtype.row_bytes(len)];
        random.bytes(&mut bytes);
        if self.dtype == DType::Q8_0 && !self.saturated {
            // No quantiser writes -128.
            for byte in &mut bytes {
                *byte |= u8::from(*byte == 0x80);
            }
        }
        for block in bytes.chunks_exact_mut(self.dtype.block_bytes()) {
            let mut greatest = self.greatest;
            if self.saturated {
                match random.below(8) {
                    0 => greatest = 0.0,
                    1..6 => block.fill(random.choose(&[0x00, 0xff, 0x80, 0x7f, 0x77])),
                    _ => {}
                }
            }
            self.scale.set(block, greatest, random);
        }
        bytes
    }
}
