//! Reading a cache as it is stored, in blocks of [`ROW_STEP`] elements.

use super::ROW_STEP;
use ggml_fat_simd::Floats;

/// An element type that is read directly.
pub trait Source {
    /// The bytes in a block.
    const BYTES: usize;
    /// Whether a block has a scale.
    const SCALED: bool = false;

    /// Vector `index` of a block, before scaling.
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F;

    /// The block's scale.
    #[inline(always)]
    fn scale<S: Floats>(s: S, _block: &[u8]) -> S::F {
        s.splat(1.0)
    }
}

pub struct F32;

impl Source for F32 {
    const BYTES: usize = 4 * ROW_STEP;

    #[inline(always)]
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F {
        s.load(&block[4 * S::LANES * index..])
    }
}

pub struct F16;

impl Source for F16 {
    const BYTES: usize = 2 * ROW_STEP;

    #[inline(always)]
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F {
        s.load_f16(&block[2 * S::LANES * index..])
    }
}

/// Q8_0: a half for the scale, then 32 signed bytes.
pub struct Q8;

impl Source for Q8 {
    const BYTES: usize = 2 + ROW_STEP;
    const SCALED: bool = true;

    #[inline(always)]
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F {
        s.load_i8(&block[2 + S::LANES * index..])
    }

    #[inline(always)]
    fn scale<S: Floats>(s: S, block: &[u8]) -> S::F {
        s.splat_f16(u16::from_le_bytes([block[0], block[1]]))
    }
}
