//! What a micro-kernel is.
//!
//! A micro-kernel owns its arithmetic and every layout that serves it: the records, the panel, and the shape of its tile.
//! Callers see only sizes, so one that multiplies signed by signed bytes, by a lane, or in matrix registers needs no
//! change to the blocking or the threading. Records and panels are slices of `f32` that hold any bits.

use super::{BLOCK_PANELS, Block, Lookahead, Rows, SPAN, Streams};
use ggml_fat_formats::DType;
use std::fmt;

/// What a micro-kernel does to an operand before it multiplies it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// Nothing.
    None,
    /// It rounds it to integers of so many bits, with one step for each run of so many values.
    Steps {
        /// The bits, with the sign's.
        bits: u8,
        /// The values that share a step.
        run: u16,
    },
    /// It rounds each value to a bfloat16.
    Bfloat16,
    /// It splits each value into two bfloat16s, which keeps 16 bits.
    TwoBfloat16s,
}

impl fmt::Display for Rounding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::None => f.write_str("exact"),
            Self::Steps { bits, run } => write!(f, "{bits} bits, a step for each {run}"),
            Self::Bfloat16 => f.write_str("bfloat16"),
            Self::TwoBfloat16s => f.write_str("two bfloat16s"),
        }
    }
}

/// The name, rounding and sizes that a micro-kernel has for one type of weights. Lengths count words of 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// The micro-kernel's name.
    pub name: &'static str,
    /// How it rounds the weights, and the activations.
    pub rounding: [Rounding; 2],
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
    /// The length of a panel. In the strip form, that holds what the first pass decodes from a span of a strip.
    pub panel_len: usize,
    /// The room that it takes to fill a panel.
    pub staging_len: usize,
    /// The units of a [`Lookahead`] in filling a panel, and in multiplying it by one column.
    pub units: [usize; 2],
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
    pub(super) const fn dot(name: &'static str, activations: Rounding, columns: usize, record_len: usize) -> Self {
        Self { panels: 0, by_pass: false, ..Self::tile(name, activations, [Streams::COUNT, columns], record_len, 0, 0) }
    }

    /// That of a tile in vector registers. A row takes `row_len` in a panel, and `staging_len` on its way there.
    pub(super) const fn tile(
        name: &'static str,
        activations: Rounding,
        [rows, columns]: [usize; 2],
        record_len: usize,
        row_len: usize,
        staging_len: usize,
    ) -> Self {
        Self {
            name,
            rounding: [Rounding::None, activations],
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
        }
    }
}

/// What every form has. Every other method may be given only types that have a layout.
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

/// Memory to ask for at an even pace while a micro-kernel works. It may lie anywhere.
#[derive(Clone, Copy)]
pub struct Ahead {
    /// Where it starts.
    pub address: usize,
    /// Its bytes.
    pub len: usize,
    /// From the first address on, it goes on at the second instead.
    pub jump: [usize; 2],
}

/// Packed rows.
pub struct Strips<'a> {
    /// One or more whole strips.
    pub bytes: &'a [u8],
    /// The elements in a row.
    pub depth: usize,
    /// What to prefetch meanwhile.
    pub ahead: Ahead,
    /// Room for the panel of every span, or for one at a time.
    pub panels: &'a mut [f32],
    /// Whether an earlier call has left all of them there.
    pub are_decoded: bool,
}

/// One column of the strip form.
#[derive(Default)]
pub struct StripColumn<'a> {
    /// Its records, span after span.
    pub records: &'a [f32],
    /// Where its product with each row goes.
    pub out: &'a mut [f32],
}

/// A micro-kernel of the strip form.
pub trait StripKernel: MicroKernel {
    /// Multiplies strips by one to [`Layout::columns`] columns.
    fn multiply(&self, dtype: DType, strips: Strips, columns: &mut [StripColumn]);
}

/// Says which results of a micro-kernel lost too much to its rounding. Those must be computed again, exactly.
pub trait Guard {
    /// Adds to each column's `errors` what its record is estimated to lose with a panel.
    fn add_errors(&self, panel: &[f32], depth: usize, records: &[f32], errors: &mut [[f32; 8]]);
    /// Judges the results of a panel's rows, which start `results`, with one column.
    fn trusts(&self, dtype: DType, errors: &[f32; 8], results: &[f32]) -> bool;
}

/// A micro-kernel of the tile form. Its methods advance their [`Lookahead`] as they go.
pub trait TileKernel: MicroKernel {
    /// Decodes one to [`Layout::rows`] rows of up to [`Layout::depth`] elements into a panel.
    fn fill(&self, dtype: DType, rows: Rows, staging: &mut [f32], panel: &mut [f32], lookahead: &mut Lookahead);
    /// Adds each panel times each record to `sums`, which holds, for each column, the rows of
    /// [`Layout::panels`] panels. The [first](Block::is_first) pass sets them. It may use up the block.
    fn multiply(&self, dtype: DType, block: &mut Block, sums: &mut [f32]);
    /// One whose error depends on the data has a guard.
    fn guard(&self) -> Option<&dyn Guard> {
        None
    }
}
