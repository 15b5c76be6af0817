//! Rotary position embeddings, in every mode.
//!
//! Axis 1 holds the heads and axis 2 the tokens. Source 1 holds each token's position, or four planes of positions
//! in the sectioned modes; source 2, if it is there, divides each pair's frequency. Angles are reduced in `f64`, so
//! they stay accurate at any position, and their sines are found once for all the heads of a token.

use super::check::{flag, floats, indices, sized, sizes, sources, unused};
use crate::error::{Error, Result, require};
use crate::nodes::{Node, Op, Reads};
use crate::tasks::{ALL, Context, rows_together, runs};
use crate::tensors::{Output, Tensor, Tiles};
use ggml_fat_kernels::row::Binary;
use std::f64::consts::TAU;

pub const OPS: &[Op] = &[
    Op::new(c"ROPE", 3, 16, check, |node, dst, context| rope(node, dst, context, 1.0)).reading(Reads::Rope),
    Op::new(c"ROPE_BACK", 3, 16, check, |node, dst, context| rope(node, dst, context, -1.0)),
];

/// Which channels form a pair, and which of the positions turns it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Neighbours pair up. In all other modes, a channel pairs with the one half the rotated width further on.
    Neighbours,
    Halves,
    /// Consecutive sections of pairs follow each of four positions.
    Sections,
    /// As `Sections`, over twice the stated width, and the frequencies start again in each section.
    Vision,
    /// The pairs follow the first three positions in turn, and those that are left over follow this one.
    Interleaved(usize),
}

struct Rope {
    mode: Mode,
    /// The first rotated channel.
    offset: usize,
    pairs: usize,
    /// The width that sets the frequencies.
    dims: usize,
    sections: [usize; 4],
}

impl Rope {
    #[inline]
    fn new(node: &Node) -> Result<Self> {
        let mode = match node.params[2] {
            0 => Mode::Neighbours,
            2 => Mode::Halves,
            8 => Mode::Sections,
            24 => Mode::Vision,
            40 => Mode::Interleaved(3),
            // ollama's 40. No ggml has this number.
            1040 => Mode::Interleaved(0),
            _ => return Err(Error::Unsupported("a known rotation mode")),
        };
        let ([dims], [offset]) = (sizes(node, 1)?, sizes(node, 15)?);
        let pairs = if mode == Mode::Vision { dims } else { dims / 2 };
        Ok(Self { mode, offset, pairs, dims, sections: sizes(node, 11)? })
    }

    fn positions(&self) -> usize {
        if matches!(self.mode, Mode::Neighbours | Mode::Halves) { 1 } else { 4 }
    }

    /// Which position a pair follows, and whether the pair starts a section.
    fn section(&self, pair: usize) -> (usize, bool) {
        let mut place = pair % self.sections.iter().sum::<usize>();
        if let Mode::Interleaved(rest) = self.mode {
            return (if place / 3 < self.sections[place % 3] { place % 3 } else { rest }, false);
        }
        let mut section = 0;
        while place >= self.sections[section] {
            place -= self.sections[section];
            section += 1;
        }
        (section, place == 0)
    }

    /// Finds each pair's turns per position, and which position it follows. Returns the rotation's magnitude.
    fn find_rates(&self, node: &Node, rates: &mut [f64], follows: &mut [u32]) -> f32 {
        let [base, scale, extrapolation] = [5, 6, 7].map(|index| f64::from(node.float(index)));
        let (ratio, mut rate) = (base.powf(-2.0 / self.dims as f64), scale / TAU);
        follows.fill(0);
        for pair in 0..self.pairs {
            if self.positions() > 1 {
                let (section, starts) = self.section(pair);
                follows[pair] = section as u32;
                if starts && self.mode == Mode::Vision {
                    rate = scale / TAU;
                }
            }
            rates[pair] = rate;
            rate *= ratio;
        }
        if let Some(factors) = node.optional(2) {
            (0..self.pairs).for_each(|pair| rates[pair] /= f64::from(factors.get_f32([pair, 0, 0, 0])));
        }
        if extrapolation == 0.0 {
            return node.float(8);
        }
        // YaRN leaves the fast pairs unscaled, scales the slow ones, and ramps between them.
        let [first, last] = self.yarn_ramp(node);
        let (slope, gain) = (1.0 / (last - first).max(0.001), extrapolation * (1.0 / scale - 1.0));
        for (pair, rate) in rates.iter_mut().enumerate() {
            *rate *= 1.0 + gain * (1.0 - ((pair as f64 - first) * slope).clamp(0.0, 1.0));
        }
        node.float(8) * (1.0 - 0.1 * scale.ln()) as f32
    }

    /// The pairs that make as many turns over the original context as parameters 9 and 10 say.
    fn yarn_ramp(&self, node: &Node) -> [f64; 2] {
        let (dims, context, base) = (self.dims as f64, f64::from(node.params[4]), f64::from(node.float(5)));
        let [first, last] =
            [9, 10].map(|index| dims / 2.0 * (context / (TAU * f64::from(node.float(index)))).log(base));
        let [first, last] = if node.params[3] == 0 { [first.floor(), last.ceil()] } else { [first, last] };
        [first.max(0.0), last.min(dims - 1.0)]
    }
}

fn check(node: &Node) -> Result {
    let ([x, positions], rope) = (sources(node)?, Rope::new(node)?);
    unused(node, 0)?;
    flag(node, 3)?;
    floats([x, &node.dst])?;
    indices(positions)?;
    sized(x, node.dst.ne)?;
    sized(positions, [x.ne[2] * rope.positions(), 1, 1, 1])?;
    require(rope.dims % 2 == 0 && rope.offset + 2 * rope.pairs <= x.ne[0], "an even rotated width inside the row")?;
    require(rope.positions() == 1 || rope.sections != [0; 4], "a section that is not empty")?;
    node.optional(2).map_or(Ok(()), |factors| {
        floats([factors]).and(require(factors.ne[0] >= rope.pairs && factors.rows() == 1, "a factor for each pair"))
    })
}

/// Each pair's angle for a token, in turns between -0.5 and 0.5.
fn angles(rope: &Rope, positions: &Tensor, token: usize, rates: &[f64], follows: &[u32], turns: &mut [f32]) {
    /// Adding this rounds to an integer, without a call on the oldest tiers.
    const ROUNDER: f64 = 6_755_399_441_055_744.0;
    let mut at = [0.0; 4];
    for (plane, at) in at[..rope.positions()].iter_mut().enumerate() {
        *at = positions.get_integer([plane * (positions.ne[0] / rope.positions()) + token, 0, 0, 0]) as f64;
    }
    for ((turns, rate), &section) in turns.iter_mut().zip(rates).zip(follows) {
        let whole = at[section as usize % 4] * rate;
        *turns = (whole - ((whole + ROUNDER) - ROUNDER)) as f32;
    }
}

fn rope(node: &Node, dst: Output, context: &Context, direction: f32) -> Result {
    let ([x, positions], rope, kernels) = (sources(node)?, Rope::new(node)?, context.kernels);
    let ([len, heads, ..], pairs) = (dst.ne, rope.pairs);
    let (start, end) = (rope.offset, rope.offset + 2 * pairs);
    let together = rows_together([x, &node.dst]);
    let band = together * len;
    runs(context, Tiles::new(dst, [ALL, together, 1, 1]), 2 * band, |run, scratch| {
        let [rates, follows, turns, sin, cos, wide_sin, wide_cos, buffer, out] =
            scratch.floats([2 * pairs, pairs, pairs, pairs, pairs, 2 * pairs, 2 * pairs, band, band])?;
        let (rates, follows) = (bytemuck::cast_slice_mut(rates), bytemuck::cast_slice_mut(follows));
        let magnitude = rope.find_rates(node, rates, follows);
        let mut prepared = None;
        run.each(|dst, at| {
            if prepared.replace(at[2]) != Some(at[2]) {
                angles(&rope, positions, at[2], rates, follows, turns);
                kernels.sin_cos(turns, magnitude, sin, cos);
                if rope.mode == Mode::Neighbours {
                    for pair in 0..pairs {
                        wide_sin.as_chunks_mut().0[pair] = [-direction * sin[pair], direction * sin[pair]];
                        wide_cos.as_chunks_mut().0[pair] = [cos[pair]; 2];
                    }
                } else {
                    kernels.binary_scalar(Binary::Mul, sin, -direction, &mut wide_sin[..pairs]);
                    kernels.binary_scalar(Binary::Mul, sin, direction, &mut wide_sin[pairs..]);
                }
            }
            let band = together.min(heads - at[1]) * len;
            let x = context.borrow(x, at, &mut buffer[..band]);
            context.produce(dst, at, &mut out[..band], |out| {
                if end - start < len {
                    out.copy_from_slice(x);
                }
                for (x, out) in x.chunks(len).zip(out.chunks_mut(len)) {
                    let (x, out) = (&x[start..end], &mut out[start..end]);
                    if rope.mode == Mode::Neighbours {
                        kernels.rotate_pairs(x, wide_cos, wide_sin, out);
                    } else {
                        let (low, high) = x.split_at(pairs);
                        kernels.two_products(low, cos, high, &wide_sin[..pairs], &mut out[..pairs]);
                        kernels.two_products(high, cos, low, &wide_sin[pairs..], &mut out[pairs..]);
                    }
                }
            })
        })
    })
}
