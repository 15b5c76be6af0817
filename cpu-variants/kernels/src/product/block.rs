//! Walking a block of the tile form, tile by tile.

use super::Lookahead;

/// The most panels in a block that is multiplied in vector registers.
pub const BLOCK_PANELS: usize = 4;

/// The operands of the tile form.
pub struct Block<'a, 'b> {
    /// One to [`Layout::panels`](super::Layout::panels) panels.
    pub panels: &'a [f32],
    /// How many elements of each row are used.
    pub depth: usize,
    /// A record for each column.
    pub records: &'a [f32],
    /// Whether this is the first pass, so that the sums start at zero, whatever they hold.
    pub is_first: bool,
    /// What to prefetch meanwhile.
    pub lookahead: &'a mut Lookahead<'b>,
}

impl Block<'_, '_> {
    /// Calls `tile(panel, records, sums, lookahead)` for every panel with each `width` columns, and drops those columns.
    /// `sums` starts at the tile's first. Returns the other columns' sums.
    #[inline(always)]
    pub(super) fn tiles<'s>(
        &mut self,
        [width, record_len, panel_rows, panel_len]: [usize; 4],
        mut sums: &'s mut [f32],
        tile: impl Fn(&[f32], &[f32], &mut [f32], &mut Lookahead),
    ) -> &'s mut [f32] {
        while let Some((records, later)) = self.records.split_at_checked(width * record_len) {
            let (these_sums, later_sums) = sums.split_at_mut(width * BLOCK_PANELS * panel_rows);
            let mut panels = self.panels;
            for index in 0..BLOCK_PANELS {
                let Some((panel, after)) = panels.split_at_checked(panel_len) else { break };
                tile(panel, records, &mut these_sums[index * panel_rows..], self.lookahead);
                panels = after;
            }
            (self.records, sums) = (later, later_sums);
        }
        sums
    }
}
