//! Reading a cache as it is stored, in blocks of [`ROW_STEP`] elements.

use super::ROW_STEP;
use ggml_fat_simd::Floats;

/// An element type that is read directly.
pub trait Source {
    /// The bytes in a block.
    const BYTES: usize;

    /// Vector `index` of a block, before scaling.
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F;

    /// `x` times the block's scale.
    #[inline(always)]
    fn scaled<S: Floats>(_: S, _block: &[u8], x: S::F) -> S::F {
        x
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

    #[inline(always)]
    fn load<S: Floats>(s: S, block: &[u8], index: usize) -> S::F {
        s.load_i8(&block[2 + S::LANES * index..])
    }

    #[inline(always)]
    fn scaled<S: Floats>(s: S, block: &[u8], x: S::F) -> S::F {
        s.mul(x, s.splat_f16(u16::from_le_bytes([block[0], block[1]])))
    }
}
