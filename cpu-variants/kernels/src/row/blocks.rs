//! The types that have one scale for 32 values, which are those that a cache can have.
//!
//! A block starts with an IEEE half `d`, and some have a second one, `m`. Every type's codes are read as signed bytes
//! that span the whole range, so that a value is `d * RANGE * byte / 128`, plus `m + d * RANGE` if there is an `m`.

use ggml_fat_formats::codebook::IQ4;
use ggml_fat_simd::{Eight, Floats, Isa};

/// The values in a block.
pub const LEN: usize = 32;

/// A type's layout.
pub trait Block {
    const BYTES: usize;
    /// Half of the span of the codes.
    const RANGE: f32;
    /// Whether there is an `m`.
    const OFFSET: bool = false;

    /// The block's 32 codes.
    fn bytes<E: Eight>(e: E, block: &[u8]) -> E::I;
}

pub struct Q8;

impl Block for Q8 {
    const BYTES: usize = 34;
    const RANGE: f32 = 128.0;

    #[inline(always)]
    fn bytes<E: Eight>(e: E, block: &[u8]) -> E::I {
        e.load_ints(&block[2..])
    }
}

/// `Q4_0`, `Q4_1`, `Q5_0` and `Q5_1`.
pub struct Even<const BITS: usize, const OFFSET: bool>;

impl<const BITS: usize, const OFFSET: bool> Block for Even<BITS, OFFSET> {
    const BYTES: usize = 2 + 2 * OFFSET as usize + 4 * BITS;
    const RANGE: f32 = if BITS == 4 { 8.0 } else { 16.0 };
    const OFFSET: bool = OFFSET;

    #[inline(always)]
    fn bytes<E: Eight>(e: E, block: &[u8]) -> E::I {
        let low = nibbles(e, &block[Self::BYTES - 16..], 8 - BITS);
        if BITS == 4 {
            return e.xor(low, e.splat8(0x80));
        }
        let fifth = e.splat32(bytemuck::pod_read_unaligned(&block[Self::BYTES - 20..][..4]));
        let spread = e.spread_pair(e.shr_each32(fifth, [0, 0, 0, 0, 16, 16, 16, 16]), 0);
        let clear = e.equal8(e.and(spread, e.load_ints(&[0x8040_2010_0804_0201_u64; 4])), e.splat8(0));
        e.or(low, e.and(clear, e.splat8(0x80)))
    }
}

/// `IQ4_NL`.
pub struct Uneven;

impl Block for Uneven {
    const BYTES: usize = 18;
    const RANGE: f32 = 128.0;

    #[inline(always)]
    fn bytes<E: Eight>(e: E, block: &[u8]) -> E::I {
        e.lookup8(e.repeat_quad(bytemuck::bytes_of(&IQ4)), nibbles(e, &block[2..], 0))
    }
}

/// The low nibbles of 16 bytes and then their high ones, each moved to bit `to` of a byte.
#[inline(always)]
fn nibbles<E: Eight>(e: E, from: &[u8], to: usize) -> E::I {
    e.bits8(e.shr_each32(e.repeat_quad(from), [0, 0, 0, 0, 4, 4, 4, 4]), 0, 4, to)
}

/// Evaluates `$body` with `$block` as the [`Block`] of a type, or `$otherwise` if it has none.
macro_rules! with_block {
    ($dtype:expr, $block:ident, $body:expr, $otherwise:expr) => {
        with_block!($dtype, $block, $body, $otherwise; Q8_0 Q8, Q4_0 Even<4, false>, Q4_1 Even<4, true>,
            Q5_0 Even<5, false>, Q5_1 Even<5, true>, IQ4_NL Uneven)
    };
    ($dtype:expr, $block:ident, $body:expr, $otherwise:expr; $($name:ident $layout:ident $(<$bits:tt, $offset:tt>)?),*) => {
        match $dtype {
            $(DType::$name => {
                type $block = $crate::row::blocks::$layout $(<$bits, $offset>)?;
                $body
            })*
            _ => $otherwise,
        }
    };
}

pub(crate) use with_block;

/// Vector `index` of a block's values. The optimiser shares what a block's vectors have in common.
#[inline(always)]
pub fn vector<T: Isa, B: Block>(isa: T, block: &[u8], index: usize) -> <T::Floats as Floats>::F {
    let (s, codes) = (isa.floats(), B::bytes(isa.eight(), block));
    let (d, unit) = (s.splat_f16(u16::from_le_bytes([block[0], block[1]])), s.splat(B::RANGE / 128.0));
    let byte = s.load_i8(&bytemuck::bytes_of(&codes)[index * T::Floats::LANES..]);
    if B::OFFSET {
        s.mul_add(s.mul_add(byte, unit, s.splat(B::RANGE)), d, s.splat_f16(u16::from_le_bytes([block[2], block[3]])))
    } else {
        s.mul(byte, s.mul(d, unit))
    }
}

/// Returns how many values it decoded, which is all.
#[inline(always)]
pub fn decode<T: Isa, B: Block>(isa: T, bytes: &[u8], out: &mut [f32]) -> usize {
    for (block, out) in bytes.chunks_exact(B::BYTES).zip(out.as_chunks_mut::<LEN>().0) {
        for i in 0..LEN / T::Floats::LANES {
            isa.floats().store(vector::<T, B>(isa, block, i), &mut out[i * T::Floats::LANES..]);
        }
    }
    out.len()
}
