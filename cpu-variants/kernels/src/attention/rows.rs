//! Attention for a few queries, which share each vector of the cache once it is widened.
//!
//! Both products hold four sums and an operand for each of up to three queries, and one vector of the cache: 16
//! registers. Each prefetches its next tile as it goes.

use super::softmax::{adjust, exp2};
use super::source::{F16, F32, Q8, Source};
use super::{Queries, ROW_STEP, Rows, TILE, Tile};
use crate::enter;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa, prefetch_far};

/// Calls `$kernel::<_, Source, QUERIES>` for a type and a number of queries.
macro_rules! dispatch {
    ($isa:ident, $dtype:expr, $queries:expr, $kernel:ident $arguments:tt) => {
        match $dtype {
            DType::F32 => dispatch!($isa, F32; $queries, $kernel $arguments),
            DType::F16 => dispatch!($isa, F16; $queries, $kernel $arguments),
            DType::Q8_0 => dispatch!($isa, Q8; $queries, $kernel $arguments),
            other => unreachable!("attention does not read {other} directly"),
        }
    };
    ($isa:ident, $source:ident; $queries:expr, $kernel:ident $arguments:tt) => {
        match $queries {
            1 => enter!($isa, $kernel::<_, $source, 1> $arguments),
            2 => enter!($isa, $kernel::<_, $source, 2> $arguments),
            _ => enter!($isa, $kernel::<_, $source, 3> $arguments),
        }
    };
}

pub fn attend<T: Isa>(isa: T, queries: Queries, tile: &Tile, scores: &mut [f32]) {
    let Queries { q, max, sum, out } = queries;
    let (s, queries) = (isa.floats(), max.len());
    let scores = &mut scores[..queries * TILE];
    for (first, count) in teams(queries) {
        let (q, scores) = (&q[first * tile.keys.len..], &mut scores[first * TILE..]);
        dispatch!(isa, tile.keys.dtype, count, score(s, q, tile, scores));
    }
    if tile.cap != 0.0 || tile.bias.is_some() {
        for (i, scores) in scores.chunks_exact_mut(TILE).enumerate() {
            let used = &mut scores[..tile.count.next_multiple_of(T::Floats::LANES)];
            adjust(isa, tile.cap, tile.bias.map(|bias| &bias[i * TILE..]), used);
        }
    }
    let (weights, sums) = (&mut *scores, &mut *out);
    enter!(isa, {
        for (i, scores) in weights.chunks_exact_mut(TILE).enumerate() {
            let scores = &mut scores[..tile.count.next_multiple_of(T::Floats::LANES)];
            scores[tile.count..].fill(f32::NEG_INFINITY);
            weigh(s, scores, &mut max[i], &mut sum[i], &mut sums[i * tile.values.len..][..tile.values.len]);
        }
    });
    for (first, count) in teams(queries) {
        let (weights, out) = (&scores[first * TILE..], &mut out[first * tile.values.len..]);
        dispatch!(isa, tile.values.dtype, count, gather(s, weights, tile, out));
    }
}

/// Splits queries evenly into runs of at most three: the first of each, and how many.
fn teams(queries: usize) -> impl Iterator<Item = (usize, usize)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (first, left) = (next, queries - next);
        next += if left == 4 { 2 } else { left.min(3) };
        (left > 0).then_some((first, next - first))
    })
}

/// `scores[query][key] = q[query] . keys[key]`
#[inline(always)]
fn score<S: Floats, K: Source, const N: usize>(s: S, q: &[f32], tile: &Tile, scores: &mut [f32]) {
    let Rows { bytes, len, stride, ahead, .. } = tile.keys;
    let (blocks, scores) = (len / ROW_STEP, &mut scores[..N * TILE]);
    let mut queries = [q.as_chunks::<ROW_STEP>().0; N];
    for n in 0..N {
        queries[n] = &queries[n][n * blocks..][..blocks];
    }
    let (ahead, key_step, block_step) = match ahead {
        Some(ahead) => (ahead, [blocks * K::BYTES, K::BYTES], 4 * K::BYTES),
        None => (tile.count * stride, [stride; 2], K::BYTES),
    };
    // Keys go four at a time, and the last four overlap those before. If there are fewer, each goes four times.
    let (together, apart) = if tile.count >= 4 { (4, stride) } else { (1, 0) };
    let (last, mut next) = ((tile.count - together).min(TILE - 4), 0);
    while next < tile.count {
        let first = next.min(last);
        next += together;
        let window = &bytes[first * stride..][..3 * apart + blocks * K::BYTES];
        let mut rows = [window; 4];
        for j in 0..4 {
            rows[j] = &window[j * apart..][..blocks * K::BYTES];
        }
        let mut ahead = ahead + first * key_step[0];
        let mut sums = [[s.splat(0.0); 4]; N];
        let [a, b, c, d] = rows;
        let (ab, cd) = (
            a.chunks_exact(K::BYTES).zip(b.chunks_exact(K::BYTES)),
            c.chunks_exact(K::BYTES).zip(d.chunks_exact(K::BYTES)),
        );
        for (block, ((a, b), (c, d))) in (0..blocks).zip(ab.zip(cd)) {
            let mut q = [&queries[0][block]; N];
            for n in 0..N {
                q[n] = &queries[n][block];
            }
            for j in 0..4 {
                fetch::<K>(bytes, ahead + j * key_step[1]);
            }
            ahead += block_step;
            add_block::<S, K, N>(s, q, [a, b, c, d], &mut sums);
        }
        for n in 0..N {
            scores[n * TILE + first..][..4].copy_from_slice(&s.sum4(sums[n]));
        }
    }
}

/// Adds the products of one block of each query with one block of four keys.
#[inline(always)]
fn add_block<S: Floats, K: Source, const N: usize>(
    s: S,
    queries: [&[f32; ROW_STEP]; N],
    keys: [&[u8]; 4],
    sums: &mut [[S::F; 4]; N],
) {
    if K::SCALED {
        // There is no room for four scales, so keys take turns and the queries stay in memory.
        for j in 0..4 {
            let scale = K::scale(s, keys[j]);
            for i in 0..ROW_STEP / S::LANES {
                let key = s.mul(K::load(s, keys[j], i), scale);
                for n in 0..N {
                    sums[n][j] = s.settle(s.mul_add(s.load(&queries[n][i * S::LANES..]), key, sums[n][j]));
                }
            }
        }
        return;
    }
    for i in 0..ROW_STEP / S::LANES {
        let mut q = [s.splat(0.0); N];
        for n in 0..N {
            q[n] = s.load(&queries[n][i * S::LANES..]);
        }
        for j in 0..4 {
            let key = K::load(s, keys[j], i);
            for n in 0..N {
                sums[n][j] = s.settle(s.mul_add(q[n], key, sums[n][j]));
            }
        }
    }
}

/// Asks for a block.
#[inline(always)]
fn fetch<B: Source>(bytes: &[u8], offset: usize) {
    for line in 0..B::BYTES.div_ceil(64) {
        prefetch_far(bytes, offset + 64 * line);
    }
}

/// Turns one query's scores into weights, and brings its earlier sums to the new maximum.
#[inline(always)]
fn weigh<S: Floats>(s: S, scores: &mut [f32], max: &mut f32, sum: &mut f32, out: &mut [f32]) {
    let mut greatest = [s.splat(*max); 2];
    for scores in scores.chunks_exact(S::LANES) {
        greatest = [greatest[1], s.max(s.load(scores), greatest[0])];
    }
    let new = s.greatest(s.max(greatest[0], greatest[1]));
    if new > *max {
        let keep = exp2(s, s.splat(*max - new));
        for out in out.chunks_exact_mut(S::LANES) {
            s.store(s.mul(s.load(out), keep), out);
        }
        (*max, *sum) = (new, *sum * s.greatest(keep));
    }
    let mut total = s.splat(0.0);
    for scores in scores.chunks_exact_mut(S::LANES) {
        let weight = exp2(s, s.sub(s.load(scores), s.splat(new)));
        s.store(weight, scores);
        total = s.add(total, weight);
    }
    *sum += s.sum(total);
}

/// `out[query] += weights[query] . values`
#[inline(always)]
fn gather<S: Floats, V: Source, const N: usize>(s: S, weights: &[f32], tile: &Tile, out: &mut [f32]) {
    let Rows { bytes, len, stride, ahead, .. } = tile.values;
    let weights = &weights[..N * TILE];
    // A pass covers four vectors, or a block if that is less.
    let (per_block, vectors) = (ROW_STEP / S::LANES, (ROW_STEP / S::LANES).min(4));
    let (ahead, key_step, block_step) = match ahead {
        Some(ahead) => (ahead, V::BYTES, tile.count * V::BYTES),
        None => (tile.count * stride, stride, V::BYTES),
    };
    for block in 0..len / ROW_STEP {
        for first in (0..per_block).step_by(vectors) {
            let mut sums = [[s.splat(0.0); 4]; N];
            let (mut at, mut ahead) = (block * V::BYTES, ahead + block * block_step);
            for key in 0..tile.count.min(TILE) {
                let values = &bytes[at..at + V::BYTES];
                fetch::<V>(bytes, ahead);
                (at, ahead) = (at + stride, ahead + key_step);
                let mut scaled = [V::scale(s, values); N];
                for n in 0..N {
                    scaled[n] = s.settle(s.mul(scaled[n], s.splat(weights[n * TILE + key])));
                }
                for i in 0..vectors {
                    let value = V::load(s, values, first + i);
                    for n in 0..N {
                        sums[n][i] = s.settle(s.mul_add(scaled[n], value, sums[n][i]));
                    }
                }
            }
            for n in 0..N {
                let out = &mut out[n * len + block * ROW_STEP + first * S::LANES..][..vectors * S::LANES];
                for i in 0..vectors {
                    s.store(s.add(s.load(&out[i * S::LANES..]), sums[n][i]), &mut out[i * S::LANES..]);
                }
            }
        }
    }
}
