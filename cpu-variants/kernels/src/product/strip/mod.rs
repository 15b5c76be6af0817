//! The strip form: packed weights are multiplied where they lie, and decoded in registers.

mod factors;
mod record;
mod tile;
mod walk;

use super::integer::record::{bytes, padded};
use super::integer::scheme::{self, Elements, Scheme, Steps};
use super::{Layout, MicroKernel, StripColumn, StripKernel, Strips};
use crate::enter;
use crate::weights::coding::STRIP;
use crate::weights::{self, Codes, Format, SPAN, Shape, with_format, with_served};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, Multiply};

/// Multiplies a strip by up to `NR` columns at once.
pub struct ByteStrips<T, const NR: usize>(pub T);

/// The instructions that multiply a format's codes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arithmetic {
    /// [`Ints::add_byte_quads`].
    Unsigned,
    /// [`Ints::mul_byte_pairs`], summed in 16 bits.
    Short,
    /// [`Ints::add_signed_quads`].
    Signed,
}

impl Arithmetic {
    const fn of<S: Ints>(shape: Shape) -> Self {
        match (S::MULTIPLY, shape.codes) {
            (Multiply::ByteQuads, _) => Self::Unsigned,
            (Multiply::BytePairs, Codes::Narrow(_)) => Self::Short,
            _ => Self::Signed,
        }
    }
}

/// Whether the biases are multiplied as whole [minimums](weights::Head::minimums), two groups at once. Floats would take
/// a tenth of the multiplier's time.
const fn pairs_minimums<S: Ints>(shape: Shape) -> bool {
    shape.biased && shape.factored && matches!(S::MULTIPLY, Multiply::ByteQuads)
}

/// How activations are encoded. Upstream gives those that meet a block of 256 weights one step, and we give them two.
const fn scheme<S: Ints>(dtype: DType, shape: Shape) -> Scheme {
    let arithmetic = Arithmetic::of::<S>(shape);
    let centre = match (shape.codes, arithmetic) {
        // The offsets are then the negated sums, which the minimums meet.
        _ if pairs_minimums::<S>(shape) => 1,
        (Codes::Narrow(centre), _) => centre,
        (_, Arithmetic::Unsigned) => 128,
        _ => 0,
    };
    Scheme {
        // No sum here sets a limit on the activations.
        shape: Shape { codes: Codes::Wide, factored: false, ..shape },
        elements: Elements::Bytes,
        steps: if dtype.block_len() == SPAN { Steps::Halves } else { Steps::Groups },
        centre,
        short: matches!(arithmetic, Arithmetic::Short),
        late: false,
        floating: false,
    }
}

/// Puts each 16 codes in the order in which a grid's are [decoded](crate::weights::grid_lanes::Group::across).
#[inline(always)]
fn order_across<S: Ints>(s: S, codes: &mut [f32]) {
    let order = s.repeat_quad(&[0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15]);
    for codes in codes.chunks_exact_mut(S::LANES) {
        s.store_ints(s.lookup8(s.load_ints(codes), order), codes);
    }
}

impl<T: Isa, const NR: usize> MicroKernel for ByteStrips<T, NR> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        weights::coding(dtype).filter(|coding| coding.suits::<T::Ints>())?;
        let (shape, rows) = (weights::served_shape::<T>(dtype)?, STRIP * T::Ints::LANES);
        let (rounding, panel_len) = (scheme::<T::Ints>(dtype, shape).rounding(), rows * factors::row_len(shape));
        Some(Layout { rows, panel_len, ..Layout::dot("byte-strips", rounding, NR, record::RECORD) })
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        let (scheme, is_grid, pairs) = with_format!(
            dtype,
            F => &const { (scheme::<T::Ints>(F::TYPE, F::SHAPE), F::CODES.grid.is_some(), pairs_minimums::<T::Ints>(F::SHAPE)) },
            unreachable!("the type has a layout")
        );
        let isa = self.0;
        padded(x, |x| {
            enter!(isa, {
                let mut spread: record::Spread = [0.0; _];
                bytes(isa, &Scheme { elements: Elements::Bytes, ..*scheme }, x, &mut spread);
                if *is_grid {
                    order_across(isa.ints(), &mut spread[scheme::record::CODES..]);
                }
                record::gather(&spread, record);
                if *pairs {
                    record::pair_offsets(scheme.shape.halves, record);
                }
            });
        });
    }
}

impl<T: Isa, const NR: usize> StripKernel for ByteStrips<T, NR> {
    fn multiply(&self, dtype: DType, strips: Strips, columns: &mut [StripColumn]) {
        with_served!(T, dtype, F => self.format::<F>(strips, columns), unreachable!());
    }
}

impl<T: Isa, const NR: usize> ByteStrips<T, NR> {
    #[inline(always)]
    fn format<F: Format>(&self, strips: Strips, columns: &mut [StripColumn]) {
        let isa = self.0;
        macro_rules! widths {
            ($($width:literal)*) => {$(
                if const { weights::is_packed_for::<T::Ints, F>() && $width <= NR }
                    && let Ok(columns) = <&mut [_; $width]>::try_from(&mut *columns)
                {
                    return enter!(isa, tile::multiply::<_, F, $width>(isa, strips, columns));
                }
            )*};
        }
        widths!(1 2 3 4 5 6);
        unreachable!("no strip of {} takes {} columns", F::TYPE, columns.len());
    }
}
