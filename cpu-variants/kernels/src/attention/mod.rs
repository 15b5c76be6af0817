//! Attention, a tile of keys at a time, with an online soft-max.
//!
//! Scores are powers of two: the caller folds `log2 e` into the queries, the cap and the bias. There are two forms.
//! A *panel* has a query in each lane, so both products are outer products and nothing is summed across lanes.
//! *Rows* suit a few queries: the lanes run along a head, and the cache is read as it is stored.

mod panel;
mod rows;
mod softmax;
mod source;

use crate::Tiered;
use crate::panel::{MR, with_nr};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Isa, prefetch_far};

/// The most keys in a tile.
pub const TILE: usize = 144;
/// In rows, the lengths of keys and values are multiples of this.
pub const ROW_STEP: usize = 32;
/// The types that [`AttentionKernels::attend_rows`] reads.
pub const ROW_TYPES: [DType; 3] = [DType::F32, DType::F16, DType::Q8_0];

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
    /// Where to prefetch as many bytes as are read, in order. Without it, the rows that follow are prefetched.
    pub ahead: Option<usize>,
}

/// Asks for `bytes` to be brought into the level 2 cache.
#[inline]
pub fn fetch(bytes: &[u8]) {
    let skew = bytes.as_ptr().addr() % 64;
    for line in 0..(skew + bytes.len()).div_ceil(64) {
        prefetch_far(bytes, (64 * line).wrapping_sub(skew));
    }
}

/// The keys and values of one step, and how their scores are adjusted.
#[derive(Clone, Copy)]
pub struct Tile<'a> {
    /// The keys.
    pub keys: Rows<'a>,
    /// The values.
    pub values: Rows<'a>,
    /// How many keys there are, from 1 to [`TILE`].
    pub count: usize,
    /// Unless this is 0, a score becomes `cap * tanh(score)`.
    pub cap: f32,
    /// Then this is added. It is laid out as the scores are.
    pub bias: Option<&'a [f32]>,
}

/// Some queries, and their soft-max so far.
pub struct Queries<'a> {
    /// The scaled queries.
    pub q: &'a [f32],
    /// The greatest score of each. It starts as `f32::MIN`, which is finite, so that masked keys give no NaN.
    pub max: &'a mut [f32],
    /// The sum of `2^(score - max)` for each.
    pub sum: &'a mut [f32],
    /// The sum of `2^(score - max) * value` for each.
    pub out: &'a mut [f32],
}

/// One tier's attention kernels. `scores` is working memory: [`TILE`] floats for each query.
pub trait AttentionKernels {
    /// The queries in a panel.
    fn panel_width(&self) -> usize;
    /// Takes in a tile of aligned `f32`s. The query is the fastest index of `q`, `out` and the scores. The length
    /// of a value, and the number of key rows that can be read, are multiples of [`PANEL_STEP`](crate::panel::PANEL_STEP).
    fn attend_panel(&self, queries: Queries, tile: &Tile, scores: &mut [f32]);
    /// Takes in a tile. Each query has its own row of `q`, of `out` and of [`TILE`] scores.
    fn attend_rows(&self, queries: Queries, tile: &Tile, scores: &mut [f32]);
}

impl<T: Isa> AttentionKernels for Tiered<T> {
    fn panel_width(&self) -> usize {
        MR * T::Floats::LANES
    }

    fn attend_panel(&self, queries: Queries, tile: &Tile, scores: &mut [f32]) {
        with_nr!(T, NR, panel::attend::<T, NR>(self.0, queries, tile, scores));
    }

    fn attend_rows(&self, queries: Queries, tile: &Tile, scores: &mut [f32]) {
        rows::attend(self.0, queries, tile, scores);
    }
}
