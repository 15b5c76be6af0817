//! Walking a block of the tile form, tile by tile.

use super::Rows;
use ggml_fat_simd::prefetch_far;

/// The vectors of rows in a panel.
pub const MR: usize = 2;
/// The most panels in a block.
pub const BLOCK_PANELS: usize = 4;
/// Every tile's width divides this.
pub const COLUMN_UNIT: usize = 24;

/// Weights that the next panels will be filled from. They are prefetched a few rows with each tile, so that memory and
/// arithmetic work at the same time.
pub struct Lookahead<'a> {
    rows: Rows<'a>,
    /// The bytes wanted from each row.
    len: usize,
    /// The next row, and the end.
    left: std::ops::Range<usize>,
    per_tile: usize,
}

impl<'a> Lookahead<'a> {
    /// The first `len` bytes of `count` rows, spread over at most `tiles` tiles.
    #[inline]
    pub fn new(rows: Rows<'a>, len: usize, count: usize, tiles: usize) -> Self {
        Self { rows, len, left: 0..count, per_tile: count.div_ceil(tiles) }
    }

    #[inline(always)]
    fn advance(&mut self) {
        for row in self.left.by_ref().take(self.per_tile) {
            let (mut at, end) = (row * self.rows.stride, row * self.rows.stride + self.len);
            while at < end {
                prefetch_far(self.rows.bytes, at);
                at += 64;
            }
            prefetch_far(self.rows.bytes, end.wrapping_sub(1));
        }
    }
}

/// The operands of the tile form.
pub struct Block<'a, 'b> {
    /// One to [`BLOCK_PANELS`] panels.
    pub panels: &'a [f32],
    /// How many elements of the span are used.
    pub depth: usize,
    /// A record for each column.
    pub records: &'a [f32],
    /// What to prefetch meanwhile.
    pub lookahead: &'a mut Lookahead<'b>,
}

impl Block<'_, '_> {
    /// Calls `tile(panel, records, sums)` for every panel with each `width` columns, and drops those columns. `sums`
    /// starts at the tile's first. Returns the other columns' sums.
    #[inline(always)]
    pub(super) fn tiles<'s>(
        &mut self,
        [width, record_len, panel_rows, panel_len]: [usize; 4],
        mut sums: &'s mut [f32],
        tile: impl Fn(&[f32], &[f32], &mut [f32]),
    ) -> &'s mut [f32] {
        while let Some((records, later)) = self.records.split_at_checked(width * record_len) {
            let (these_sums, later_sums) = sums.split_at_mut(width * BLOCK_PANELS * panel_rows);
            let mut panels = self.panels;
            for index in 0..BLOCK_PANELS {
                let Some((panel, after)) = panels.split_at_checked(panel_len) else { break };
                self.lookahead.advance();
                tile(panel, records, &mut these_sums[index * panel_rows..]);
                panels = after;
            }
            (self.records, sums) = (later, later_sums);
        }
        sums
    }
}
