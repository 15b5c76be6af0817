//! Many steps of a linear recurrence, on a state that is cut into *bands* of rows and transposed.
//!
//! A band has a row in each lane, so nothing is summed across lanes, and it stays in the level 1 cache while the tokens
//! pass. One visit to a cell updates it, reads it for this token's output, and reads it for the next token's feedback.
//!
//! Registers: for each of two or four vectors, a value, a feedback, and two sums for each of two columns.

use crate::conv::Strided;
use crate::{enter, inlined};
use ggml_fat_simd::{Floats, Isa, Spaced, prefetch_far};
use ggml_fat_tiers::Family;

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
    /// The columns of the state, which are an even number.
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
    assert!(tokens.columns.is_multiple_of(2) && rows.is_multiple_of(width), "a state that is not whole bands");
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
fn pass<'a, S: Floats, const RULE: u8, const VECTORS: usize>(
    s: S,
    tokens: &Tokens<'a>,
    shared_decays: &[f32],
    [decays, probes, feeds]: [Strided<&'a [f32]>; 3],
    (first, next_state): (usize, Option<usize>),
    band: &mut [f32],
    Strided { floats: out, stride: height }: Strided<&mut [f32]>,
) {
    let (count, pairs, width, zero) = (tokens.gains.len(), tokens.columns / 2, VECTORS * S::LANES, s.splat(0.0));
    let all = [tokens.keys, tokens.queries, decays, probes, feeds];
    let mut rows = [Spaced::new(&[][..], [0, 0], 0); 5];
    for (rows, from) in rows.iter_mut().zip(all) {
        *rows = Spaced::new(from.floats, [count, 2 * pairs], from.stride);
    }
    let [keys, queries, decays, probes, feeds] = rows;
    let mut cells = Spaced::new_mut(band, [pairs, 2 * width], 2 * width);
    let mut readings = [zero; VECTORS];
    if RULE != ADD {
        for (column, &probe) in probes.row(0).iter().enumerate() {
            let cells = &cells.row_mut(column / 2)[column % 2 * width..];
            for m in 0..VECTORS {
                readings[m] = s.mul_add(s.load(&cells[m * S::LANES..]), s.splat(probe), readings[m]);
            }
        }
    }
    let (mut ahead, pace) = match next_state {
        Some(address) => (address + 4 * first * tokens.columns, (8 * width / count).min(32 * VECTORS) / (VECTORS / 2)),
        None => (keys.row(0).as_ptr().addr(), 0),
    };
    // The state is this times what the band holds.
    let mut factor = 1.0;
    for (token, &gain) in tokens.gains.iter().enumerate() {
        for from in &all[..if RULE == GENERAL { 5 } else { 2 }] {
            // Each band asks for as many columns as it has rows, and the first for any that are left.
            let left = if first == 0 { height } else { usize::MAX };
            for column in (first..(first + width).min(2 * pairs)).step_by(16).chain((left..2 * pairs).step_by(16)) {
                prefetch_far(from.floats, 4 * ((token + count) * from.stride + column));
            }
        }
        let values = &tokens.values.floats[token * tokens.values.stride + first..][..width];
        for line in 0..width.div_ceil(16) {
            prefetch_far(values, 4 * count * tokens.values.stride + 64 * line);
        }
        if RULE != GENERAL {
            factor *= shared_decays[token];
            if !(1.0 / DRIFT..DRIFT).contains(&factor) {
                scale(s, &mut cells, pairs, factor);
                for reading in &mut readings {
                    *reading = s.mul(*reading, s.splat(factor));
                }
                factor = 1.0;
            }
        }
        let mut written = [zero; VECTORS];
        for m in 0..VECTORS {
            let value = s.load(&values[m * S::LANES..]);
            let change = if RULE == DELTA { s.mul_add(readings[m], s.splat(-factor), value) } else { value };
            written[m] = s.mul(change, s.splat(gain / factor));
        }
        let row = inlined!(|rows: Spaced<&'a [f32]>, token: usize| &rows.row(token).as_chunks::<2>().0[..pairs]);
        let (key, query, decay, feed) = (row(keys, token), row(queries, token), row(decays, token), row(feeds, token));
        let probe = row(probes, (token + 1).min(count - 1));
        let (mut outputs, mut next) = ([[zero; VECTORS]; 2], [[zero; VECTORS]; 2]);
        for pair in 0..pairs {
            let cells = cells.row_mut(pair);
            for _ in 0..VECTORS / 2 {
                prefetch_far(cells, ahead.wrapping_sub(cells.as_ptr().addr()));
                ahead += pace;
            }
            for half in 0..2 {
                let (key, query, probe) =
                    (s.splat(key[pair][half]), s.splat(query[pair][half]), s.splat(probe[pair][half]));
                let (decay, feed) = (s.splat(decay[pair][half]), s.splat(feed[pair][half]));
                for m in 0..VECTORS {
                    let cell = &mut cells[half * width + m * S::LANES..];
                    let mut new = s.load(cell);
                    if RULE == GENERAL {
                        new = s.mul_add(readings[m], feed, s.mul(new, decay));
                    }
                    new = s.mul_add(written[m], key, new);
                    s.store(new, cell);
                    outputs[half][m] = s.mul_add(new, query, outputs[half][m]);
                    if RULE != ADD {
                        next[half][m] = s.mul_add(new, probe, next[half][m]);
                    }
                }
            }
        }
        let out = &mut out[token * height..][..width];
        for m in 0..VECTORS {
            readings[m] = s.add(next[0][m], next[1][m]);
            let output = s.mul(s.add(outputs[0][m], outputs[1][m]), s.splat(factor * tokens.scale));
            s.store(output, &mut out[m * S::LANES..]);
        }
    }
    if RULE != GENERAL {
        scale(s, &mut cells, pairs, factor);
    }
}

#[inline(always)]
fn scale<S: Floats>(s: S, cells: &mut Spaced<&mut [f32]>, pairs: usize, factor: f32) {
    for pair in 0..pairs {
        for cell in cells.row_mut(pair).chunks_exact_mut(S::LANES) {
            s.store(s.mul(s.load(cell), s.splat(factor)), cell);
        }
    }
}
