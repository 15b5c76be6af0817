//! Convolution as a product of weights with panels of input, which are gathered as they are needed.

mod winograd;

use crate::{Tiered, enter, inlined, tile};
use ggml_fat_simd::{Floats, Isa};

/// The vectors across a panel. They meet four or eight rows at a time, which unlike six divide the usual channel counts.
const MR: usize = 3;
/// Callers pad their rows to a multiple of this.
pub const PANEL_STEP: usize = 8;

/// In [`Taps::offsets`], a lane that lies in the padding; in [`Taps::starts`], lanes that are not adjacent.
pub const NOWHERE: usize = usize::MAX;

/// Where one channel's rows of a panel come from: a row for each tap of the filter, and a lane for each pixel.
#[derive(Clone, Copy)]
pub struct Taps<'a> {
    /// For each lane, its offset in the channel.
    pub offsets: &'a [usize],
    /// For each lane, 1, or 0 in the padding.
    pub inside: &'a [f32],
    /// For each vector, an offset from which it can be loaded whole.
    pub starts: &'a [usize],
}

/// Equally spaced rows of floats.
#[derive(Clone, Copy)]
pub struct Strided<F> {
    /// The memory, from the first row on.
    pub floats: F,
    /// The floats from one row to the next.
    pub stride: usize,
}

/// A transform of Winograd's F(4, 3), from some lines of floats to others.
#[derive(Clone, Copy)]
pub enum Transform {
    /// Six inputs to six points.
    Image,
    /// Three taps to six points.
    Filter,
    /// Six points to four results.
    Result,
}

/// The lines that a [`Transform`] reads or writes.
#[derive(Clone, Copy)]
pub struct Lines<F> {
    /// The memory, from the first line on.
    pub floats: F,
    /// The floats from one line to the next.
    pub stride: usize,
    /// The floats from one repeat to the next.
    pub step: usize,
}

/// One tier's convolution kernels.
pub trait ConvKernels {
    /// The lanes in a vector.
    fn float_lanes(&self) -> usize;
    /// The floats across a panel.
    fn panel_width(&self) -> usize {
        MR * self.float_lanes()
    }
    /// Fills `panel` from as many channels as it has room for.
    fn gather_panel(&self, channels: Strided<&[f32]>, taps: Taps, panel: &mut [f32]);
    /// `out[i] = rows[i] . panel` for `count` rows, a multiple of [`PANEL_STEP`]; with `add`, `+=`. Their stride is a
    /// multiple of 4.
    fn multiply_panel(&self, panel: &[f32], rows: Strided<&[f32]>, count: usize, add: bool, out: Strided<&mut [f32]>);
    /// Applies a transform. `shape` is the length of a line, in floats that fill whole vectors, and the repeats.
    fn transform(&self, kind: Transform, from: Lines<&[f32]>, to: Lines<&mut [f32]>, shape: [usize; 2]);
}

impl<T: Isa> ConvKernels for Tiered<T> {
    fn float_lanes(&self) -> usize {
        T::Floats::LANES
    }

    fn gather_panel(&self, channels: Strided<&[f32]>, taps: Taps, panel: &mut [f32]) {
        let s = self.0.floats();
        enter!(self.0, {
            for (channel, rows) in panel.chunks_exact_mut(taps.offsets.len()).enumerate() {
                gather(s, &channels.floats[channel * channels.stride..], taps, rows);
            }
        });
    }

    fn multiply_panel(&self, panel: &[f32], rows: Strided<&[f32]>, count: usize, add: bool, out: Strided<&mut [f32]>) {
        let s = self.0.floats();
        if const { T::REGISTERS >= 32 } {
            enter!(self.0, multiply::<_, 8>(s, panel, rows, count, add, out));
        } else {
            enter!(self.0, multiply::<_, 4>(s, panel, rows, count, add, out));
        }
    }

    fn transform(&self, kind: Transform, from: Lines<&[f32]>, to: Lines<&mut [f32]>, shape: [usize; 2]) {
        winograd::transform(self.0, kind, from, to, shape);
    }
}

#[inline(always)]
fn gather<S: Floats>(s: S, channel: &[f32], taps: Taps, rows: &mut [f32]) {
    let zero = s.splat(0.0);
    let vectors = rows.chunks_exact_mut(S::LANES).zip(taps.inside.chunks_exact(S::LANES)).zip(taps.starts);
    for (index, ((to, inside), &start)) in vectors.enumerate() {
        if let Some(from) = channel.get(start..).filter(|from| from.len() >= S::LANES) {
            s.store(s.if_less(zero, s.load(inside), s.load(from), zero), to);
        } else {
            for (to, &offset) in to.iter_mut().zip(&taps.offsets[index * S::LANES..][..S::LANES]) {
                *to = channel.get(offset).copied().unwrap_or(0.0);
            }
        }
    }
}

#[inline(always)]
fn multiply<S: Floats, const NR: usize>(
    s: S,
    panel: &[f32],
    rows: Strided<&[f32]>,
    count: usize,
    add: bool,
    Strided { floats: out, stride }: Strided<&mut [f32]>,
) {
    for first in (0..count).step_by(NR) {
        let (from, mul_add) = (&rows.floats[first * rows.stride..], inlined!(|a, b, sum| s.mul_add(a, b, sum)));
        let sums = tile::product::<S, MR, NR>(s, panel, from, rows.stride, mul_add, inlined!(|_| {}));
        tile::put(s, sums, !add, &mut out[first * stride..], stride);
    }
}
