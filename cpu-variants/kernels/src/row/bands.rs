//! Many steps of a linear recurrence, on a state that is cut into *bands* of rows and transposed.
//!
//! A band has a row in each lane, so nothing is summed across lanes, and it stays in the level 1 cache while the tokens
//! pass. One visit to a cell updates it for two tokens, and reads it for their outputs and the next two's feedback.
//!
//! Registers: for each of two or four vectors, a cell, and for each token a value and two sums.

use super::lanes::{fold, total};
use crate::conv::Strided;
use crate::{enter, inlined, tile};
use ggml_fat_simd::{Floats, Isa, Spaced, prefetch, prefetch_far};
use ggml_fat_tiers::Family;
use std::ops::Range;

/// A decay that a whole head shares is kept as a factor beside the state, while that is within this of 1.
const DRIFT: f32 = 16_777_216.0;

/// How a token changes a row `s` of the state, given its own `value` for that row.
#[derive(Clone, Copy)]
pub enum Rule<'a> {
    /// `s * decay + gain * value * key`, with a decay for each token.
    Add(&'a [f32]),
    /// `s * decay + gain * (value - decay * s . key) * key`, with a decay for each token.
    Delta(&'a [f32]),
    /// `s * decay + gain * value * key + (s . probe) * feed`, with a row of `[decay, probe, feed]` for each token.
    General([Strided<&'a [f32]>; 3]),
}

/// Some tokens of one head. A [`Strided`] has a row for each, and the rows that follow are prefetched.
#[derive(Clone, Copy)]
pub struct Tokens<'a> {
    /// How a token changes the state.
    pub rule: Rule<'a>,
    /// One for each token.
    pub gains: &'a [f32],
    /// The columns of the state.
    pub columns: usize,
    /// One for each row of the state.
    pub values: Strided<&'a [f32]>,
    /// One for each column.
    pub keys: Strided<&'a [f32]>,
    /// A token's output for a row is `scale * s . query`, once it has changed it.
    pub queries: Strided<&'a [f32]>,
    /// See `queries`.
    pub scale: f32,
}

const ADD: u8 = 0;
const DELTA: u8 = 1;
const GENERAL: u8 = 2;

/// See [`RowKernels::band_width`](super::RowKernels::band_width). A wider band loads a token's vectors less often, but
/// must leave them a third of the level 1 cache.
pub fn width<T: Isa>([rows, columns]: [usize; 2]) -> usize {
    let (wide, room) = (4 * T::Floats::LANES, if Family::current() == Family::Zen5 { 32 << 10 } else { 16 << 10 });
    if T::REGISTERS >= 32 && rows.is_multiple_of(wide) && 4 * wide * columns <= room { wide } else { wide / 2 }
}

/// See [`RowKernels::recur_bands`](super::RowKernels::recur_bands).
pub fn recur<T: Isa>(isa: T, tokens: &Tokens, bands: &mut [f32], next: Option<usize>, out: &mut [f32]) {
    let (s, rows) = (isa.floats(), bands.len() / tokens.columns);
    let width = width::<T>([rows, tokens.columns]);
    assert!(rows.is_multiple_of(width), "a state that is not whole bands");
    for (first, band) in (0..).step_by(width).zip(bands.chunks_exact_mut(width * tokens.columns)) {
        let out = Strided { floats: &mut out[first..], stride: rows };
        macro_rules! pass {
            ($rule:ident, $decays:expr, $more:expr) => {
                if const { T::REGISTERS >= 32 } && width == 4 * T::Floats::LANES {
                    enter!(isa, pass::<_, $rule, 4>(s, tokens, $decays, $more, (first, next), band, out))
                } else {
                    enter!(isa, pass::<_, $rule, 2>(s, tokens, $decays, $more, (first, next), band, out))
                }
            };
        }
        match tokens.rule {
            Rule::Add(decays) => pass!(ADD, decays, [tokens.keys; 3]),
            Rule::Delta(decays) => pass!(DELTA, decays, [tokens.keys; 3]),
            Rule::General(more) => pass!(GENERAL, &[], more),
        }
    }
}

/// Takes the band that starts at row `first` through the tokens, and asks for the same band of the next state.
#[inline(always)]
fn pass<S: Floats, const RULE: u8, const VECTORS: usize>(
    s: S,
    tokens: &Tokens,
    shared_decays: &[f32],
    [decays, probes, feeds]: [Strided<&[f32]>; 3],
    (first, next_state): (usize, Option<usize>),
    band: &mut [f32],
    Strided { floats: out, stride: height }: Strided<&mut [f32]>,
) {
    let (count, columns, width, zero) = (tokens.gains.len(), tokens.columns, VECTORS * S::LANES, s.splat(0.0));
    let (together, all) = (if RULE == GENERAL { 1 } else { 2 }, [tokens.keys, tokens.queries, decays, probes, feeds]);
    let mut rows = [Spaced::new(&[][..], [0, 0], 0); 5];
    for (rows, from) in rows.iter_mut().zip(all) {
        *rows = Spaced::new(from.floats, [count, columns], from.stride);
    }
    let ([keys, queries, decays, probes, feeds], last) = (rows, count - 1);
    let values = Spaced::new(&tokens.values.floats[first..], [count, width], tokens.values.stride);
    let mut cells = Spaced::new_mut(band, [columns, width], width);
    // Each row's product with the probes of the tokens that come next.
    let mut readings = [[zero; VECTORS]; 2];
    for column in (0..columns).take_while(|_| RULE != ADD) {
        for t in 0..together {
            add_scaled(s, &mut readings[t], tile::load(s, cells.row_mut(column)), probes.row(t.min(last))[column]);
        }
    }
    let (mut ahead, pace) = match next_state {
        Some(address) => (address + 4 * first * columns, (4 * width / count.div_ceil(together)).min(32 * VECTORS)),
        None => (keys.row(0).as_ptr().addr(), 0),
    };
    // The state is this times what the band holds.
    let (mut factor, mut token, is_near_one) = (1.0, 0, inlined!(|factor| (1.0 / DRIFT..DRIFT).contains(&factor)));
    while token < count {
        // A second token is left for the next visit if there is none, or if its decay cannot wait in the factor.
        let taken = if together == 2 && token < last && is_near_one(shared_decays[token + 1]) { 2 } else { 1 };
        let (pair, mut factors) = ([token, token + taken - 1], [1.0; 2]);
        for token in token..token + taken {
            ask(&all[..if RULE == GENERAL { 5 } else { 2 }], [token + count, columns], first..first + width, height);
            for line in 0..width.div_ceil(16) {
                prefetch_far(values.row(token), 4 * count * tokens.values.stride + 64 * line);
                prefetch(values.row(token), 4 * together * tokens.values.stride + 64 * line);
            }
        }
        if RULE != GENERAL {
            let second = if taken == 2 { shared_decays[token + 1] } else { 1.0 };
            factor *= shared_decays[token];
            if !is_near_one(factor) || !is_near_one(factor * second) {
                scale(s, &mut cells, columns, factor);
                for reading in readings.as_flattened_mut() {
                    *reading = s.mul(*reading, s.splat(factor));
                }
                factor = 1.0;
            }
            (factors, factor) = ([factor, factor * second], factor * second);
        }
        let (key, query) = ([keys.row(pair[0]), keys.row(pair[1])], [queries.row(pair[0]), queries.row(pair[1])]);
        let mut written = [[zero; VECTORS]; 2];
        for t in 0..together {
            if RULE == DELTA && t == 1 {
                let overlap = fold(s, key, 0.0, 0.0, inlined!(|sum, [a, b]: [S::F; 2]| s.mul_add(a, b, sum)));
                add_scaled(s, &mut readings[1], written[0], total(s, overlap));
            }
            if t < taken {
                let mut change = tile::load(s, values.row(pair[t]));
                if RULE == DELTA {
                    add_scaled(s, &mut change, readings[t], -factors[t]);
                }
                add_scaled(s, &mut written[t], change, tokens.gains[pair[t]] / factors[t]);
            }
        }
        let (decay, feed) = (decays.row(token), feeds.row(token));
        token += taken;
        let probe = [probes.row(token.min(last)), probes.row((token + 1).min(last))];
        let (mut outputs, mut next) = ([[zero; VECTORS]; 2], [[zero; VECTORS]; 2]);
        for column in 0..columns {
            let place = cells.row_mut(column);
            let mut cell: [S::F; VECTORS] = tile::load(s, place);
            for _ in 0..VECTORS / 2 {
                prefetch_far(place, ahead.wrapping_sub(place.as_ptr().addr()));
                ahead += pace / (VECTORS / 2);
            }
            if RULE == GENERAL {
                for cell in &mut cell {
                    *cell = s.mul(*cell, s.splat(decay[column]));
                }
                add_scaled(s, &mut cell, readings[0], feed[column]);
            }
            for t in 0..together {
                add_scaled(s, &mut cell, written[t], key[t][column]);
                add_scaled(s, &mut outputs[t], cell, query[t][column]);
            }
            for t in 0..if RULE == ADD { 0 } else { together } {
                add_scaled(s, &mut next[t], cell, probe[t][column]);
            }
            tile::store(s, cell, place);
        }
        readings = next;
        // If only one was taken, the second's output is written first, and so overwritten.
        for t in (0..together).rev() {
            let mut output = [zero; VECTORS];
            add_scaled(s, &mut output, outputs[t], factors[t] * tokens.scale);
            tile::store(s, output, &mut out[pair[t] * height..]);
        }
    }
    if RULE != GENERAL {
        scale(s, &mut cells, columns, factor);
    }
}

/// Asks for a token's vectors. A band asks for the columns that have the numbers of its `rows`, and the first band also for
/// those beyond the `height` of the state.
#[inline(always)]
fn ask(vectors: &[Strided<&[f32]>], [token, columns]: [usize; 2], rows: Range<usize>, height: usize) {
    for part in [rows.start..rows.end.min(columns), if rows.start == 0 { height..columns } else { 0..0 }] {
        for column in part.step_by(16) {
            for vector in vectors {
                prefetch_far(vector.floats, 4 * (token * vector.stride + column));
            }
        }
    }
}

/// `sums += vectors * factor`
#[inline(always)]
fn add_scaled<S: Floats, const VECTORS: usize>(
    s: S,
    sums: &mut [S::F; VECTORS],
    vectors: [S::F; VECTORS],
    factor: f32,
) {
    for m in 0..VECTORS {
        sums[m] = s.mul_add(vectors[m], s.splat(factor), sums[m]);
    }
}

#[inline(always)]
fn scale<S: Floats>(s: S, cells: &mut Spaced<&mut [f32]>, columns: usize, factor: f32) {
    for column in 0..columns {
        for cell in cells.row_mut(column).chunks_exact_mut(S::LANES) {
            s.store(s.mul(s.load(cell), s.splat(factor)), cell);
        }
    }
}
