//! The two products for queries that would leave half of a strip empty. Nothing would share the cost of preparing a tile,
//! so the cache is widened in registers, and the lanes run along a head for the scores too.

use super::Operand;
use super::ahead::Ahead;
use crate::row::blocks::{self, Block, LEN, with_block};
use crate::{enter, inlined};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa, Spaced};

/// The most vectors in a block, on a tier that has lone queries.
const VECTORS: usize = 4;

type Vector<T> = <<T as Isa>::Floats as Floats>::F;

/// Evaluates `$body` with the number of queries as a constant.
macro_rules! with_queries {
    ($tier:ty, $count:expr, $name:ident, $body:expr) => {
        if const { <$tier>::Floats::LANES >= 16 } && $count == 2 {
            const $name: usize = 2;
            $body
        } else if const { <$tier>::Floats::LANES >= 8 } && $count == 1 {
            const $name: usize = 1;
            $body
        } else {
            unreachable!("{} queries are not lone", $count)
        }
    };
}

/// Fills a strip of `scores`. `shape` is the number of queries and of keys.
pub fn score<T: Isa>(isa: T, dtype: DType, shape: [usize; 2], q: &[f32], keys: &Operand, scores: &mut [f32]) {
    let ([queries, count], s) = (shape, isa.floats());
    scores.fill(0.0);
    with_queries!(
        T,
        queries,
        N,
        with_block!(
            dtype,
            B,
            enter!(isa, {
                let load = inlined!(|block, i| blocks::vector::<T, B>(isa, block, i));
                multiply::<T, N>(isa, B::BYTES, load, count, q, keys, scores);
            }),
            enter!(isa, {
                let load = inlined!(|block: &[u8], i: usize| s.load_f16(&block[2 * i * T::Floats::LANES..]));
                multiply::<T, N>(isa, 2 * LEN, load, count, q, keys, scores);
            })
        )
    );
}

/// `load` gives a vector of a block, which has `size` bytes.
#[inline(always)]
fn multiply<'a, T: Isa, const N: usize>(
    isa: T,
    size: usize,
    load: impl Fn(&'a [u8], usize) -> Vector<T>,
    count: usize,
    q: &[f32],
    keys: &Operand<'a>,
    scores: &mut [f32],
) {
    let (s, lanes, blocks) = (isa.floats(), T::Floats::LANES, keys.lanes / LEN);
    let (q, rows) =
        (Spaced::new(q, [N, keys.lanes], keys.lanes), Spaced::new(keys.bytes, [count, blocks * size], keys.stride));
    let mut ahead = Ahead::new(keys.ahead, count.div_ceil(4) * blocks * size.div_ceil(16));
    for (first, scores) in (0..count).step_by(4).zip(scores.chunks_exact_mut(lanes)) {
        // Past the end, the last key comes again.
        let mut four = [Spaced::new(rows.row(first), [blocks, size], size); 4];
        for key in 1..4 {
            four[key] = Spaced::new(rows.row((first + key).min(count - 1)), [blocks, size], size);
        }
        let mut sums = [[s.splat(0.0); 4]; N];
        for block in 0..blocks {
            let mut parts = [&q.row(0)[block * LEN..][..LEN]; N];
            for n in 1..N {
                parts[n] = &q.row(n)[block * LEN..][..LEN];
            }
            macro_rules! keys {
                ($($key:literal)*) => {$(for i in 0..LEN / lanes {
                    let key = load(four[$key].row(block), i);
                    for n in 0..N {
                        sums[n][$key] = s.mul_add(s.load(&parts[n][i * lanes..]), key, sums[n][$key]);
                    }
                })*};
            }
            keys!(0 1 2 3);
            ahead.request(size.div_ceil(16));
        }
        for n in 0..N {
            scores[4 * n..][..4].copy_from_slice(&s.sum4(sums[n]));
        }
    }
}

/// Like [`gather::all`](super::gather::all), with the same bits as it gives for the widened values.
pub fn gather<T: Isa>(
    isa: T,
    dtype: DType,
    [queries, count]: [usize; 2],
    weights: &[f32],
    keep: &[f32],
    values: &Operand,
    out: &mut [f32],
) {
    with_queries!(
        T,
        queries,
        N,
        with_block!(
            dtype,
            B,
            enter!(isa, add_blocks::<T, B, N>(isa, count, weights, keep, values, out)),
            unreachable!("values of {dtype} are not read as they are stored")
        )
    );
}

#[inline(always)]
fn add_blocks<T: Isa, B: Block, const N: usize>(
    isa: T,
    count: usize,
    weights: &[f32],
    keep: &[f32],
    values: &Operand,
    out: &mut [f32],
) {
    let (s, lanes, blocks) = (isa.floats(), T::Floats::LANES, values.lanes / LEN);
    let (vectors, mut ahead) = ((LEN / lanes).min(VECTORS), Ahead::new(values.ahead, count * blocks));
    for block in 0..blocks {
        let rows = Spaced::new(&values.bytes[block * B::BYTES..], [count, B::BYTES], values.stride);
        let mut sums = [[s.splat(0.0); VECTORS]; N];
        for key in 0..count {
            let weights = &weights[key / 4 * lanes + key % 4..][..4 * N - 3];
            for i in 0..vectors {
                let value = blocks::vector::<T, B>(isa, rows.row(key), i);
                for n in 0..N {
                    sums[n][i] = s.mul_add(s.splat(weights[4 * n]), value, sums[n][i]);
                }
            }
            ahead.request(1);
        }
        for n in 0..N {
            let out = &mut out[n * values.lanes + block * LEN..][..LEN];
            for i in 0..vectors {
                s.store(s.mul_add(s.load(&out[i * lanes..]), s.splat(keep[4 * n]), sums[n][i]), &mut out[i * lanes..]);
            }
        }
    }
}
