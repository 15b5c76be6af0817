//! What a micro-kernel is.
//!
//! A micro-kernel owns its arithmetic and every layout that serves it: the records, the panel, and the shape of its tile.
//! Callers see only sizes, so one that multiplies signed by signed bytes, by a lane, or in matrix registers needs no
//! change to the blocking or the threading. Records and panels are slices of `f32` that hold any bits.

use super::{BLOCK_PANELS, Block, Lookahead, Rows, SPAN, Streams};
use ggml_fat_formats::DType;

/// The sizes that a micro-kernel has for one type of weights. Lengths count words of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The rows that are multiplied together: a panel's, or one from each stream.
    pub rows: usize,
    /// The most columns that are multiplied together: at most [`Self::MOST_COLUMNS`].
    pub columns: usize,
    /// With fewer columns than this, a later micro-kernel is faster.
    pub fewest_columns: usize,
    /// Up to so many columns, a dot kernel is faster than tiles, even if its family's [tuning](crate::tuning) says fewer.
    pub beats_tiles: usize,
    /// Whether all columns' records for one pass lie side by side. A dot kernel that wants them so serves only as many
    /// columns as it multiplies together.
    pub by_pass: bool,
    /// The elements in a record, and in a row of a panel: whole spans.
    pub depth: usize,
    /// The length of a record.
    pub record_len: usize,
    /// The most panels in a block.
    pub panels: usize,
    /// Whether a block is sized for the level 2 cache, whatever the [tuning](crate::tuning) says.
    pub large_blocks: bool,
    /// The length of a panel.
    pub panel_len: usize,
    /// The room that it takes to fill a panel.
    pub staging_len: usize,
    /// The units of a [`Lookahead`] in filling a panel, and in multiplying it by one column.
    pub units: [usize; 2],
    /// Whether the operands are rounded.
    pub rounds: bool,
}

impl Layout {
    /// No tile is wider than this.
    pub const MOST_COLUMNS: usize = 32;

    /// Whether the micro-kernel is meant for so many `columns`.
    pub(super) fn suits(self, columns: usize) -> bool {
        let is_dot = self.panels == 0;
        columns >= self.fewest_columns && !(is_dot && self.by_pass && columns > self.columns)
    }

    /// That of a dot kernel, which has no panels.
    pub(super) const fn dot(columns: usize, record_len: usize, rounds: bool) -> Self {
        Self { panels: 0, by_pass: false, ..Self::tile([Streams::COUNT, columns], record_len, 0, 0, rounds) }
    }

    /// That of a tile in vector registers. A row takes `row_len` in a panel, and `staging_len` on its way there.
    pub(super) const fn tile(
        [rows, columns]: [usize; 2],
        record_len: usize,
        row_len: usize,
        staging_len: usize,
        rounds: bool,
    ) -> Self {
        Self {
            rows,
            columns,
            fewest_columns: 0,
            beats_tiles: 0,
            by_pass: true,
            depth: SPAN,
            record_len,
            panels: BLOCK_PANELS,
            large_blocks: false,
            panel_len: rows * row_len,
            staging_len: rows * staging_len,
            units: [Lookahead::FILL_UNITS, Lookahead::COLUMN_UNITS],
            rounds,
        }
    }
}

/// What both forms have. Every other method may be given only types that have a layout.
pub trait MicroKernel: Sync {
    /// `None` if it does not multiply such weights.
    fn layout(&self, dtype: DType) -> Option<Layout>;
    /// Encodes up to [`Layout::depth`] elements of one column.
    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]);
}

/// A micro-kernel of the dot form.
pub trait DotKernel: MicroKernel {
    /// Multiplies rows by one to [`Layout::columns`] columns, whose records fill `records`. For each column, `out`
    /// has a run for each stream.
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]);
}

/// A micro-kernel of the tile form. Its methods advance their [`Lookahead`] as they go.
pub trait TileKernel: MicroKernel {
    /// Decodes one to [`Layout::rows`] rows of up to [`Layout::depth`] elements into a panel.
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead);
    /// Adds each panel times each record to `sums`, which holds, for each column, the rows of
    /// [`Layout::panels`] panels.
    fn multiply(&self, dtype: DType, block: Block, sums: &mut [f32]);
}
