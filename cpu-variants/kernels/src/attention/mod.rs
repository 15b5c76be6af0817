//! Attention, a tile of keys at a time, with an online soft-max.
//!
//! Scores are powers of two: the caller folds `log2 e` into the queries, the cap and the bias.
//!
//! A vector holds a *strip* of queries, one in each quad. For the scores, four lanes of a key are repeated in every quad,
//! so any number of queries fills the vectors, and only a quad is ever summed across. The scores then lie as
//! `[key / 4][query][key % 4]`. For the values, the lanes run along a head and each weight is repeated in all.
//!
//! A lane holds an `f32`, or two 16-bit *words*, which multiply twice as fast. A row of words has one step.

mod ahead;
mod form;
mod gather;
mod lone;
mod prepare;
mod score;
mod softmax;

pub use ahead::fetch;

use crate::row::blocks::{self, Block, with_block};
use crate::{Tiered, enter};
use form::{Halves, Pairs, Singles};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa, Words};

/// The most keys in a tile.
pub const TILE: usize = 192;
/// A tile's rows are padded to a multiple of this.
pub const KEY_STEP: usize = 16;
/// The products take this many keys at a time.
pub const KEY_GROUP: usize = 8;
/// A row of `f32`s is padded to a multiple of this.
pub const ROW_STEP: usize = 16;
/// Rows can stay [`Form::Halves`] if their length and their stride are multiples of this.
pub const HALVES_STEP: usize = 64;

/// The greatest magnitude of a word of the cache, but for rounding.
const TOP: f32 = 8192.0;
/// The greatest sum of the magnitudes of the words that meet those of the cache. No sum of products then overflows, even
/// when [`LONGEST_WORDS`] of them have been rounded up.
const BUDGET: f32 = 260_000.0;
const LONGEST_WORDS: usize = 2048;
/// Adding this to a small float leaves the nearest integer in its low 16 bits.
const ROUNDER: f32 = 12_582_912.0;

/// Equally spaced rows of a cache.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// The element type.
    pub dtype: DType,
    /// The memory, from the first row on.
    pub bytes: &'a [u8],
    /// The elements in a row.
    pub len: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    /// How many rows there are.
    pub count: usize,
    /// Memory to ask for meanwhile.
    pub ahead: &'a [u8],
}

/// What the lanes of keys or values hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// An `f32`.
    Singles,
    /// An IEEE half, which is widened as it is read.
    Halves,
    /// Two words: neighbours in a key, or the same element of two neighbouring values, which then share a row. The second
    /// value is negated, and so is its weight: words round their ties upwards, which would otherwise add up over many keys.
    Words,
    /// Blocks of 32 elements of a type that [`has_blocks`], or for keys, of halves. This is only for queries that fill at
    /// most half of a strip. The tile needs no padding.
    Stored(DType),
    /// Only for keys: their scores have been computed. There is a row of those for each query of whole strips.
    Scored,
}

/// Whether a type is one of the quantised ones that the kernels decode themselves.
pub fn has_blocks(dtype: DType) -> bool {
    with_block!(dtype, B, B::BYTES == dtype.row_bytes(blocks::LEN), false)
}

/// The keys or the values of a tile, padded to whole [groups](KEY_GROUP). Padding must be finite unless it is words.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    /// What the lanes hold.
    pub form: Form,
    /// The memory, from the first row on.
    pub bytes: &'a [u8],
    /// The lanes in a row: a multiple of 4 for keys, and of [`ROW_STEP`] for values.
    pub lanes: usize,
    /// The bytes from one row to the next.
    pub stride: usize,
    /// For words, what 1 stands for in each key, up to a multiple of [`KEY_STEP`].
    pub steps: &'a [f32],
    /// Memory to ask for meanwhile.
    pub ahead: &'a [u8],
}

/// The keys and values of one step, and how their scores are adjusted.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    /// The keys.
    pub keys: Operand<'a>,
    /// The values.
    pub values: Operand<'a>,
    /// How many keys there are, from 1 to [`TILE`].
    pub count: usize,
    /// Unless this is 0, a score becomes `cap * tanh(score)`.
    pub cap: f32,
    /// Then this is added: a row of [`TILE`] for each query of every strip.
    pub bias: Option<&'a [f32]>,
}

/// Some queries, and their soft-max so far. All but `out` are padded to whole strips.
pub struct Queries<'a> {
    /// How many there are.
    pub count: usize,
    /// What [`AttentionKernels::place_query`] wrote.
    pub q: &'a [f32],
    /// For words, the step of each, four times.
    pub steps: &'a [f32],
    /// The greatest score of each, four times. It starts as `f32::MIN`, which is finite, so that masked keys give no NaN.
    pub max: &'a mut [f32],
    /// The sum of `2^(score - max)` for each, in four parts.
    pub sum: &'a mut [f32],
    /// The sum of `2^(score - max) * value` for each.
    pub out: &'a mut [f32],
}

/// The working memory that [`AttentionKernels::attend`] needs for each query of whole strips.
pub const WORK: usize = TILE + 8;

/// One tier's attention kernels.
pub trait AttentionKernels {
    /// The queries in a strip.
    fn strip(&self) -> usize;
    /// Whether rows of this type and length are best multiplied as words.
    fn takes_words(&self, dtype: DType, len: usize) -> bool;
    /// Decodes rows to `f32`s that are `stride` apart.
    fn widen_rows(&self, rows: Rows, to: &mut [f32], stride: usize);
    /// Rounds a multiple of [`KEY_STEP`] rows to words: as values if `paired`, else as keys. The rows of `to` are `stride`
    /// lanes apart. `work` has two floats for each block.
    fn round_rows(&self, rows: Rows, paired: bool, to: &mut [f32], stride: usize, steps: &mut [f32], work: &mut [f32]);
    /// Writes `scale` times a query, whose length is a multiple of 4, to its `place` in a `strip` that will meet keys of
    /// some form, and returns its step.
    fn place_query(&self, form: Form, query: &[f32], scale: f32, strip: &mut [f32], place: usize) -> f32;
    /// Takes in a tile.
    fn attend(&self, queries: Queries, tile: &Tile, work: &mut [f32]);
}

/// Whether a tier multiplies words faster than floats.
const fn has_words<T: Isa>() -> bool {
    T::Ints::MULTIPLIES && T::Ints::LANES == T::Floats::LANES
}

impl<T: Isa> AttentionKernels for Tiered<T> {
    fn strip(&self) -> usize {
        T::Floats::LANES / 4
    }

    fn takes_words(&self, dtype: DType, len: usize) -> bool {
        has_words::<T>() && len <= LONGEST_WORDS && has_blocks(dtype)
    }

    fn widen_rows(&self, rows: Rows, to: &mut [f32], stride: usize) {
        prepare::widen(self.0, rows, to, stride);
    }

    fn round_rows(&self, rows: Rows, paired: bool, to: &mut [f32], stride: usize, steps: &mut [f32], work: &mut [f32]) {
        let isa = self.0;
        if const { has_words::<T>() } {
            with_block!(
                rows.dtype,
                B,
                enter!(isa, prepare::round::<T, B>(isa, rows, paired, to, stride, steps, work)),
                unreachable!("{} is not rounded to words", rows.dtype)
            );
        }
    }

    fn place_query(&self, form: Form, query: &[f32], scale: f32, strip: &mut [f32], place: usize) -> f32 {
        let isa = self.0;
        enter!(isa, prepare::query(isa, form, query, scale, strip, place))
    }

    fn attend(&self, queries: Queries, tile: &Tile, work: &mut [f32]) {
        let (isa, s, i) = (self.0, self.0.floats(), self.0.ints());
        let Queries { count, q, steps, max, sum, out } = queries;
        let pitch = max.len();
        let (factors, scores) = work.split_at_mut(2 * pitch);
        let padded = &mut scores[..tile.count.next_multiple_of(KEY_STEP) / 4 * pitch];
        let len = tile.count.next_multiple_of(KEY_GROUP) / 4 * pitch;
        let scores = &mut padded[..len];
        if const { has_words::<T>() } && tile.keys.form == Form::Words {
            score::all::<T, _, Pairs>(isa, i, q, steps, &tile.keys, scores, pitch);
        } else if tile.keys.form == Form::Scored {
            enter!(isa, score::place(s, &tile.keys, scores, pitch));
        } else if let Form::Stored(dtype) = tile.keys.form {
            lone::score(isa, dtype, [count, tile.count], q, &tile.keys, scores);
        } else if tile.keys.form == Form::Halves {
            score::all::<T, _, Halves>(isa, s, q, steps, &tile.keys, scores, pitch);
        } else {
            score::all::<T, _, Singles>(isa, s, q, steps, &tile.keys, scores, pitch);
        }
        softmax::adjust(isa, tile, padded, pitch);
        let (values, weights, kept) = (&tile.values, &mut *padded, &mut *factors);
        if const { has_words::<T>() } && values.form == Form::Words {
            enter!(isa, softmax::weigh_words(i, weights, values.steps, max, sum, kept));
            return gather::all::<T, _, Pairs>(isa, i, count, &padded[..len / 2], factors, values, out);
        }
        enter!(isa, softmax::weigh(s, weights, max, sum, kept));
        let weights = &padded[..tile.count.div_ceil(4) * pitch];
        if let Form::Stored(dtype) = values.form {
            lone::gather(isa, dtype, [count, tile.count], weights, factors, values, out);
        } else if values.form == Form::Halves {
            gather::all::<T, _, Halves>(isa, s, count, weights, factors, values, out);
        } else {
            gather::all::<T, _, Singles>(isa, s, count, weights, factors, values, out);
        }
    }
}
