//! Attention with a query in each lane.

use super::softmax::{adjust, exp2};
use super::{Queries, Rows, Tile};
use crate::panel::{MR, product, step};
use crate::tile::{self, Sums};
use crate::{enter, inlined};
use bytemuck::{Zeroable, cast_slice};
use ggml_fat_simd::{Floats, Isa};

pub fn attend<T: Isa, const NR: usize>(isa: T, queries: Queries, tile: &Tile, scores: &mut [f32]) {
    let (s, width) = (isa.floats(), MR * T::Floats::LANES);
    let Queries { q, max, sum, out } = queries;
    let padded = &mut scores[..tile.count.next_multiple_of(NR) * width];
    enter!(isa, score::<_, NR>(s, q, &tile.keys, padded));
    let scores = &mut scores[..tile.count * width];
    adjust(isa, tile.cap, tile.bias, scores);
    let mut keep = [Zeroable::zeroed(); MR];
    let (weights, kept) = (&mut *scores, &mut keep);
    enter!(isa, *kept = weigh(s, weights, max, sum));
    enter!(isa, gather::<_, NR>(s, scores, &tile.values, &keep, out));
}

/// `scores[key] = keys[key] . q`
#[inline(always)]
fn score<S: Floats, const NR: usize>(s: S, q: &[f32], keys: &Rows, scores: &mut [f32]) {
    let width = MR * S::LANES;
    let (floats, stride): (&[f32], _) = (cast_slice(keys.bytes), keys.stride / 4);
    for (index, scores) in scores.chunks_exact_mut(NR * width).enumerate() {
        let sums = product::<S, NR>(s, q, &floats[index * NR * stride..], stride);
        for n in 0..NR {
            tile::store(s, sums[n], &mut scores[n * width..]);
        }
    }
}

/// Turns scores into weights, and returns the factor that brings earlier sums to the new maximum.
#[inline(always)]
fn weigh<S: Floats>(s: S, scores: &mut [f32], max: &mut [f32], sum: &mut [f32]) -> [S::F; MR] {
    let width = MR * S::LANES;
    let old: [S::F; MR] = tile::load(s, max);
    let mut new = old;
    for scores in scores.chunks_exact(width) {
        for m in 0..MR {
            new[m] = s.max(new[m], s.load(&scores[m * S::LANES..]));
        }
    }
    tile::store(s, new, max);
    let mut totals = [s.splat(0.0); MR];
    for scores in scores.chunks_exact_mut(width) {
        for m in 0..MR {
            let weight = exp2(s, s.sub(s.load(&scores[m * S::LANES..]), new[m]));
            s.store(weight, &mut scores[m * S::LANES..]);
            totals[m] = s.add(totals[m], weight);
        }
    }
    let mut keep = old;
    for m in 0..MR {
        keep[m] = exp2(s, s.sub(old[m], new[m]));
        s.store(s.mul_add(s.load(&sum[m * S::LANES..]), keep[m], totals[m]), &mut sum[m * S::LANES..]);
    }
    keep
}

/// `out[d] = out[d] * keep + values[..][d] . weights`
#[inline(always)]
fn gather<S: Floats, const NR: usize>(s: S, weights: &[f32], values: &Rows, keep: &[S::F; MR], out: &mut [f32]) {
    let width = MR * S::LANES;
    let (floats, stride): (&[f32], _) = (cast_slice(values.bytes), values.stride / 4);
    let rows = floats[..weights.len() / width * stride].chunks_exact(stride);
    for (index, out) in out.chunks_exact_mut(NR * width).enumerate() {
        let first = index * NR;
        assert!(first < stride && NR <= stride - first);
        let mut sums: Sums<S, MR, NR> = [[s.splat(0.0); MR]; NR];
        for (weights, row) in weights.chunks_exact(width).zip(rows.clone()) {
            let row = &row[first..][..NR];
            step(s, &mut sums, weights, inlined!(|n: usize| row[n]));
        }
        for n in 0..NR {
            for m in 0..MR {
                let out = &mut out[n * width + m * S::LANES..];
                s.store(s.mul_add(s.load(out), keep[m], sums[n][m]), out);
            }
        }
    }
}
