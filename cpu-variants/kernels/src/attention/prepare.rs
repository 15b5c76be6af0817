//! Bringing queries, keys and values into the form in which they are multiplied.

use super::ahead::Ahead;
use super::form::pair;
use super::{BUDGET, Form, ROUNDER, Rows, TOP};
use crate::row::blocks::{Block, LEN};
use crate::{enter, inlined, row};
use bytemuck::{bytes_of, cast, cast_slice, cast_slice_mut};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Floats, Ints, Isa, Spaced, Words};

/// See [`AttentionKernels::widen_rows`](super::AttentionKernels::widen_rows).
pub fn widen<T: Isa>(isa: T, rows: Rows, to: &mut [f32], stride: usize) {
    let (s, long) = (isa.floats(), rows.len >= T::Floats::LANES);
    match rows.dtype {
        DType::F16 if long => enter!(isa, widen_halves(s, rows, to, stride, inlined!(|from| s.load_f16(from)))),
        DType::BF16 if long => enter!(isa, widen_halves(s, rows, to, stride, inlined!(|from| s.load_bf16(from)))),
        dtype => {
            let lines = dtype.row_bytes(rows.len).div_ceil(64);
            let mut ahead = Ahead::new(rows.ahead, rows.count * lines);
            for key in 0..rows.count {
                ahead.request(lines);
                let from = &rows.bytes[key * rows.stride..][..dtype.row_bytes(rows.len)];
                row::decode(isa, dtype, from, &mut to[key * stride..][..rows.len]);
            }
        }
    }
}

#[inline(always)]
fn widen_halves<'a, S: Floats>(s: S, rows: Rows<'a>, to: &mut [f32], stride: usize, load: impl Fn(&'a [u8]) -> S::F) {
    let (last, band) = (rows.len - S::LANES, 4 * S::LANES);
    let mut ahead = Ahead::new(rows.ahead, rows.count * (rows.len / band));
    for key in 0..rows.count {
        let (from, to) = (&rows.bytes[key * rows.stride..][..2 * rows.len], &mut to[key * stride..][..rows.len]);
        for (from, to) in from.chunks_exact(2 * band).zip(to.chunks_exact_mut(band)) {
            for i in 0..4 {
                s.store(load(&from[2 * i * S::LANES..]), &mut to[i * S::LANES..]);
            }
            ahead.request(1);
        }
        // The last vector may overlap the one before.
        for at in (rows.len / band * band..rows.len).step_by(S::LANES).map(|at| at.min(last)) {
            s.store(load(&from[2 * at..]), &mut to[at..]);
        }
    }
}

/// See [`AttentionKernels::round_rows`](super::AttentionKernels::round_rows). A key's words depend on no other key.
#[inline(always)]
pub fn round<T: Isa, B: Block>(
    isa: T,
    rows: Rows,
    paired: bool,
    to: &mut [f32],
    stride: usize,
    steps: &mut [f32],
    work: &mut [f32],
) {
    let (s, e, lanes, blocks) = (isa.ints(), isa.eight(), T::Ints::LANES, rows.len / LEN);
    let (size, work) = (2 * lanes * blocks, &mut work[..2 * rows.count * blocks]);
    // The first visit to the rows has a loop of its own, in which nothing waits for it.
    for group in 0..rows.count / lanes {
        for (block, work) in work[group * size..][..size].chunks_exact_mut(2 * lanes).enumerate() {
            let from = &rows.bytes[group * lanes * rows.stride + block * B::BYTES..];
            let (from, to) = (Spaced::new(from, [lanes, 4], rows.stride), cast_slice_mut::<f32, [u8; 2]>(work));
            for key in 0..lanes {
                let (halves, _) = from.row(key).as_chunks();
                to[key] = halves[0];
                if B::OFFSET {
                    to[2 * lanes + key] = halves[1];
                }
            }
        }
    }
    for group in 0..rows.count / lanes {
        s.store(factors::<_, B>(s, paired, &mut work[group * size..][..size]), &mut steps[group * lanes..]);
    }
    let mut ahead = Ahead::new(rows.ahead, rows.count * blocks / 2);
    for group in 0..rows.count / lanes {
        for (block, factors) in work[group * size..][..size].chunks_exact(2 * lanes).enumerate() {
            let from = &rows.bytes[group * lanes * rows.stride + block * B::BYTES..];
            let from = Spaced::new(from, [lanes, B::BYTES], rows.stride);
            if paired {
                let mut to =
                    Spaced::new_mut(&mut to[group * lanes / 2 * stride + block * LEN..], [lanes / 2, LEN], stride);
                for row in 0..lanes / 2 {
                    let [low, high] = e.zip8(B::bytes(e, from.row(2 * row)), B::bytes(e, from.row(2 * row + 1)));
                    scale::<_, B>(s, bytes_of(&e.zip128(low, high)), &factors[2 * row..], to.row_mut(row));
                    ahead.request(1);
                }
            } else {
                let mut to =
                    Spaced::new_mut(&mut to[group * lanes * stride + block * LEN / 2..], [lanes, LEN / 2], stride);
                for key in (0..lanes / 2).map(|row| 2 * row) {
                    scale::<_, B>(s, bytes_of(&B::bytes(e, from.row(key))), &factors[key..], to.row_mut(key));
                    scale::<_, B>(
                        s,
                        bytes_of(&B::bytes(e, from.row(key + 1))),
                        &factors[key + 1..],
                        to.row_mut(key + 1),
                    );
                    ahead.request(1);
                }
            }
        }
    }
}

/// Returns the steps of a key for each lane. For each block, `work` has two vectors, which start with the keys' `d` and
/// `m`. They get the words that a code of 128 would become, and those that are added. Both words of a lane are its key's,
/// or if `paired`, the second is the next key's, negated.
#[inline(always)]
fn factors<S: Ints, B: Block>(s: S, paired: bool, work: &mut [f32]) -> S::F {
    let (mut top, mut total) = (s.splat(0.0), s.splat(0.0));
    for work in work.chunks_exact_mut(2 * S::LANES) {
        let (d, m) = (s.load_f16(cast_slice(work)), s.load_f16(cast_slice(&work[S::LANES..])));
        let reach = s.mul(d, s.splat(B::RANGE));
        let mut size = s.abs(reach);
        s.store(reach, work);
        if B::OFFSET {
            s.store(s.add(m, reach), &mut work[S::LANES..]);
            size = s.add(size, s.abs(s.add(m, reach)));
        }
        (top, total) = (s.max(size, top), s.add(total, size));
    }
    let gain = s.div(s.splat(TOP), s.max(top, s.splat(1e-20)));
    for factor in work.chunks_exact_mut(S::LANES).step_by(if B::OFFSET { 1 } else { 2 }) {
        let word = s.mul_add(s.load(factor), gain, s.splat(ROUNDER));
        let negated = s.mul_add(s.load(factor), s.sub(s.splat(0.0), gain), s.splat(ROUNDER));
        s.store(pair(s, word, if paired { s.swap_pairs(negated) } else { word }), factor);
    }
    // A scale that is not finite makes the step NaN.
    s.mul_add(total, s.splat(0.0), s.mul(top, s.splat(1.0 / TOP)))
}

/// Turns codes into words. `factors` starts at a key's lane in what [`factors`] wrote for the block.
#[inline(always)]
fn scale<S: Words, B: Block>(s: S, codes: &[u8], factors: &[f32], to: &mut [f32]) {
    let (reach, middle) = (cast(s.splat(factors[0])), cast(s.splat(factors[S::LANES])));
    for i in 0..codes.len() / (2 * S::LANES) {
        let words = s.scale16(s.load_high_bytes(&codes[2 * i * S::LANES..]), reach);
        s.store_ints(if B::OFFSET { s.add16(words, middle) } else { words }, &mut to[i * S::LANES..]);
    }
}

/// See [`AttentionKernels::place_query`](super::AttentionKernels::place_query).
#[inline(always)]
pub fn query<T: Isa>(isa: T, form: Form, query: &[f32], scale: f32, strip: &mut [f32], place: usize) -> f32 {
    let (e, quads) = (isa.eight(), T::Floats::LANES / 4);
    if let Form::Stored(_) = form {
        strip[place * query.len()..].iter_mut().zip(query).for_each(|(to, from)| *to = from * scale);
        return 1.0;
    }
    let (strip, place) = (cast_slice_mut::<f32, [f32; 4]>(strip), place % quads);
    if form != Form::Words {
        // In vectors, since the optimiser would make slow scatters of a loop of floats.
        let (pairs, rest) = query.as_chunks::<8>();
        for (from, to) in pairs.iter().zip(strip.chunks_exact_mut(2 * quads)) {
            let scaled: [[f32; 4]; 2] = cast(e.mul(e.load(from), e.splat(scale)));
            [to[place], to[quads + place]] = scaled;
        }
        if let Some(from) = rest.first_chunk::<4>() {
            strip[2 * quads * pairs.len() + place] =
                [from[0] * scale, from[1] * scale, from[2] * scale, from[3] * scale];
        }
        return 1.0;
    }
    let (mut peak, mut total) = (e.splat(1e-30), e.splat(0.0));
    for from in query.as_chunks::<8>().0 {
        let size = e.abs(e.load(from));
        (peak, total) = (e.max(size, peak), e.add(total, size));
    }
    let (by_peak, by_total) = (e.greatest(peak) / 32767.0, e.sum(total) / BUDGET);
    // A NaN in the query is in the total.
    let step = if by_peak > by_total { by_peak } else { by_total };
    let gain = e.splat(1.0 / step);
    for (from, to) in query.as_chunks::<16>().0.iter().zip(strip.chunks_exact_mut(2 * quads)) {
        let rounded = [e.round(e.mul(e.load(from), gain)), e.round(e.mul(e.load(&from[8..]), gain))];
        let words: [[f32; 4]; 2] = cast(e.narrow_to_words(rounded));
        [to[place], to[quads + place]] = words;
    }
    step * scale
}
