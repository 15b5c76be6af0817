//! The product of queries and keys.
//!
//! Registers: sums for up to three strips by eight keys, the strips, and a key. With 16 registers, several strips meet
//! four keys.

use super::ahead::Ahead;
use super::form::{Lanes, repeat, teams};
use super::{KEY_GROUP, Operand};
use crate::enter;
use bytemuck::cast_slice;
use ggml_fat_simd::{Floats, Isa, Spaced};

/// Fills `scores`, which has `pitch` floats for each four keys.
pub fn all<T: Isa, S: Floats, L: Lanes<S>>(
    isa: T,
    s: S,
    q: &[f32],
    steps: &[f32],
    keys: &Operand,
    scores: &mut [f32],
    pitch: usize,
) {
    let (strips, most) = (pitch / S::LANES, if T::REGISTERS >= 32 || L::FUSED { 3 } else { 2 });
    let mut ahead = Ahead::new(keys.ahead, strips.div_ceil(most) * scores.len() / pitch * keys.lanes / 4);
    for (first, count) in teams(strips, most) {
        let at = first * S::LANES;
        let team = Team { q: &q[at * keys.lanes / 4..], steps: &steps[at..], at, pitch };
        let (scores, ahead) = (&mut *scores, &mut ahead);
        macro_rules! multiply {
            ($strips:literal, $keys:tt) => {
                enter!(isa, team.multiply::<S, L, $strips, $keys>(s, keys, scores, ahead))
            };
        }
        match count {
            1 => multiply!(1, KEY_GROUP),
            2 if const { T::REGISTERS >= 32 } => multiply!(2, KEY_GROUP),
            _ if const { T::REGISTERS >= 32 } => multiply!(3, KEY_GROUP),
            2 => multiply!(2, 4),
            _ => multiply!(3, 4),
        }
    }
}

/// Fills `scores` from keys that are [`Form::Scored`](super::Form::Scored).
#[inline(always)]
pub fn place<S: Floats>(s: S, keys: &Operand, scores: &mut [f32], pitch: usize) {
    let (rows, stride, count): (&[f32], _, _) = (cast_slice(keys.bytes), keys.stride / 4, scores.len() / pitch);
    for at in (0..pitch).step_by(S::LANES) {
        let from = Spaced::new(&rows[at / 4 * stride..], [count / 2, (S::LANES / 4 - 1) * stride + 8], 8);
        let mut to = Spaced::new_mut(&mut scores[at..], [count / 2 * 2, S::LANES], pitch);
        for group in 0..count / 2 {
            let [low, high] = s.load_pairs(from.row(group), stride);
            s.store(low, to.row_mut(2 * group));
            s.store(high, to.row_mut(2 * group + 1));
        }
    }
}

/// Strips that meet the keys together.
#[derive(Clone, Copy)]
struct Team<'a> {
    q: &'a [f32],
    steps: &'a [f32],
    /// Where their scores start among the `pitch` of four keys.
    at: usize,
    pitch: usize,
}

impl Team<'_> {
    #[inline(always)]
    fn multiply<S: Floats, L: Lanes<S>, const STRIPS: usize, const KEYS: usize>(
        self,
        s: S,
        keys: &Operand,
        scores: &mut [f32],
        shared: &mut Ahead,
    ) {
        let (depth, stride, mut ahead) = (keys.lanes / 4, keys.stride / (4 * L::BYTES), *shared);
        let (quads, vectors): (&[L::Quad], &[S::F]) = (cast_slice(keys.bytes), cast_slice(self.q));
        let steps = &self.steps[..STRIPS * S::LANES];
        let strips = Spaced::new(vectors, [STRIPS, depth], depth);
        for (group, scores) in scores.chunks_exact_mut(KEYS / 4 * self.pitch).enumerate() {
            let rows = Spaced::new(&quads[group * KEYS * stride..], [KEYS, depth], stride);
            let mut sums = [[s.splat(0.0); STRIPS]; KEYS];
            for d in 0..depth {
                let mut q = [s.splat(0.0); STRIPS];
                for m in 0..STRIPS {
                    q[m] = strips.row(m)[d];
                }
                for n in 0..KEYS {
                    let key = L::repeat(s, &rows.row(n)[d]);
                    for m in 0..STRIPS {
                        sums[n][m] = L::add_product(s, sums[n][m], q[m], key);
                    }
                }
                ahead.request(KEYS / 4);
            }
            let mut scores = Spaced::new_mut(&mut scores[self.at..], [KEYS / 4, STRIPS * S::LANES], self.pitch);
            let key_steps = if L::WORDS { &keys.steps[group * KEYS..][..KEYS] } else { &[] };
            for n in 0..KEYS / 4 {
                let to = scores.row_mut(n);
                for m in 0..STRIPS {
                    let low = add_neighbours::<S, L>(s, sums[4 * n][m], sums[4 * n + 1][m]);
                    let high = add_neighbours::<S, L>(s, sums[4 * n + 2][m], sums[4 * n + 3][m]);
                    let mut four = L::floats(s, add_neighbours::<S, L>(s, low, high));
                    if L::WORDS {
                        four = s.mul(four, repeat(s, &key_steps[4 * n..]));
                        four = s.mul(four, s.load(&steps[m * S::LANES..]));
                    }
                    s.store(four, &mut to[m * S::LANES..]);
                }
            }
        }
        *shared = ahead;
    }
}

/// In each quad, `[a0 + a1, a2 + a3, b0 + b1, b2 + b3]`.
#[inline(always)]
fn add_neighbours<S: Floats, L: Lanes<S>>(s: S, a: S::F, b: S::F) -> S::F {
    let [even, odd] = s.unzip(a, b);
    L::add(s, even, odd)
}
