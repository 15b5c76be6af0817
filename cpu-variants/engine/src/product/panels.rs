//! A block in the tile form that one task decodes once, and multiplies by columns of its own as often as it likes.

use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_kernels::product::{
    Block, Form, Layout, Lookahead, Precision, Problem, Rounding, Rows, Streams, TileKernel,
};

/// The panels of some rows, for every pass.
pub struct Panels<'a> {
    kernel: &'static dyn TileKernel,
    dtype: DType,
    layout: Layout,
    depth: usize,
    /// The panels in each pass that have been filled.
    count: usize,
    decoded: &'a mut [f32],
    staging: &'a mut [f32],
}

impl<'a> Panels<'a> {
    /// For rows of `depth` elements, which are never rounded. It still needs its [memory](Self::lend).
    pub fn new(kernels: &dyn Kernels, dtype: DType, depth: usize) -> Self {
        let precision = Precision::Activations;
        let recipe = kernels.tiles(Problem { dtype, depth, rows: 0, columns: 1, packed: false, precision });
        let Form::Tile(kernel) = recipe.form else { unreachable!("tiles were asked for") };
        Self { kernel, dtype, layout: recipe.layout, depth, count: 0, decoded: &mut [], staging: &mut [] }
    }

    /// What is done to the columns.
    pub fn rounding(&self) -> Rounding {
        self.layout.rounding[1]
    }

    /// The most rows that it holds.
    pub fn rows(&self) -> usize {
        self.layout.panels * self.layout.rows
    }

    pub fn depth(&self) -> usize {
        self.depth
    }

    fn passes(&self) -> usize {
        self.depth.div_ceil(self.layout.depth)
    }

    /// The floats of one column's records.
    pub fn column_len(&self) -> usize {
        self.passes() * self.layout.record_len
    }

    /// The floats that [`lend`](Self::lend) needs.
    pub fn memory(&self) -> usize {
        self.passes() * self.layout.panels * self.layout.panel_len + self.layout.staging_len
    }

    pub fn lend(&mut self, memory: &'a mut [f32]) {
        (self.decoded, self.staging) = memory.split_at_mut(self.memory() - self.layout.staging_len);
    }

    /// Encodes one of the columns whose records fill `records`.
    pub fn encode(&self, x: &[f32], column: usize, records: &mut [f32]) {
        let (len, passes) = (self.layout.record_len, records.chunks_exact_mut(records.len() / self.passes()));
        for (x, records) in x.chunks(self.layout.depth).zip(passes) {
            self.kernel.encode(self.dtype, x, &mut records[column * len..][..len]);
        }
    }

    /// Decodes one to [`rows`](Self::rows) rows.
    pub fn fill(&mut self, rows: Rows) {
        let Layout { rows: height, depth, panel_len, .. } = self.layout;
        self.count = rows.count.div_ceil(height);
        let (count, lookahead) = (self.count * self.passes(), &mut Lookahead::idle());
        for (index, panel) in self.decoded.chunks_exact_mut(panel_len).take(count).enumerate() {
            let part =
                rows.part(self.dtype, [index / self.count * depth, index % self.count * height], [depth, height]);
            self.kernel.fill(self.dtype, part, self.staging, panel, lookahead);
        }
    }

    /// Gives each column of `records` a run of [`rows`](Self::rows) in `sums`, which starts with its products. It asks for
    /// `ahead` meanwhile.
    pub fn multiply(&self, records: &[f32], sums: &mut [f32], ahead: &[u8]) {
        let (layout, passes, columns) = (&self.layout, self.passes(), sums.len() / self.rows());
        let (piece, units) = (ahead.len().div_ceil(Streams::COUNT), self.count * columns * layout.units[1]);
        let lookahead = &mut if ahead.is_empty() {
            Lookahead::idle()
        } else {
            Lookahead::new(ahead, [piece, piece, Streams::COUNT], units * self.depth / layout.depth)
        };
        let panels = self.decoded.chunks_exact(self.count * layout.panel_len);
        for (pass, (panels, records)) in panels.zip(records.chunks_exact(records.len() / passes)).enumerate() {
            let depth = layout.depth.min(self.depth - pass * layout.depth);
            self.kernel.multiply(
                self.dtype,
                &mut Block { panels, depth, records, is_first: pass == 0, lookahead },
                sums,
            );
        }
    }
}
