//! Matrix products: rows of weights times columns of activations.
//!
//! Depth is cut into spans of [`SPAN`] elements. Activations are first encoded, one *record* for each span of each
//! column. Then there are two forms:
//!
//! - The *dot* form streams the weights past a few columns, decoding them in registers.
//! - The *tile* form decodes a span of a few rows into a *panel*, with the rows in the lanes, and runs every column
//!   past that. No copy of the weights outlives a panel.

mod block;
mod column;
mod dot;
mod float;
mod integer;
mod panel;
mod plan;
mod reduce;
mod span;

pub use crate::weights::SPAN;
pub use block::{BLOCK_PANELS, Block, COLUMN_UNIT, Lookahead};
pub use plan::{Form, Plan};

use crate::Tiered;
use crate::weights::four;
use block::MR;
use ggml_fat_formats::DType;
use ggml_fat_simd::Isa;

/// Rows of weights.
#[derive(Clone, Copy)]
pub struct Rows<'a> {
    /// Starts with the first row. It may go on past the last, which spares a copy when that ends inside a span.
    pub bytes: &'a [u8],
    /// Bytes from one row to the next.
    pub stride: usize,
    /// The elements in a row.
    pub depth: usize,
}

/// Runs of rows that the dot form reads side by side. Several long streams draw more from memory than one does.
#[derive(Clone, Copy)]
pub struct Streams {
    /// The first row of the first stream.
    pub first: usize,
    /// The rows to take from each stream.
    pub len: usize,
    /// The rows from one stream to the next.
    pub apart: usize,
    /// The matrix's last row. It stands in for any later one.
    pub last: usize,
}

impl Streams {
    /// How many there are.
    pub const COUNT: usize = 4;

    /// The byte offsets of each stream's row number `row`.
    #[inline(always)]
    fn offsets(self, rows: Rows, row: usize) -> [usize; Self::COUNT] {
        four!(|i| (self.first + i * self.apart + row).min(self.last) * rows.stride)
    }

    /// Stores the sums of each stream's row number `row` with one column.
    #[inline(always)]
    fn store(self, sums: [f32; Self::COUNT], row: usize, column: usize, out: &mut [f32]) {
        for i in 0..Self::COUNT {
            out[(column * Self::COUNT + i) * self.len + row] = sums[i];
        }
    }
}

/// One tier's matrix products. Records and panels are slices of `f32` that hold any bits.
pub trait ProductKernels {
    /// How weights of `dtype` are multiplied, in the `wanted` form if it has one. With `exact`, activations stay `f32`.
    fn plan(&self, dtype: DType, wanted: Form, exact: bool) -> Plan;
    /// The most columns for which the dot form beats the tile form, whose panels cost much to fill.
    fn few_columns(&self, dtype: DType, depth: usize) -> usize;
    /// Encodes up to a span of one column.
    fn encode_span(&self, plan: &Plan, x: &[f32], record: &mut [f32]);
    /// The dot form: multiplies rows by one to [`Plan::tile_columns`] columns, whose records fill `records` in the
    /// [plan's order](Plan::is_by_span). For each column, `out` has a run for each stream.
    fn dot_rows(&self, plan: &Plan, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]);
    /// Decodes the first span of `count` rows into a panel, which has room for [`Plan::panel_rows`]. `staging` is as
    /// long as the panel.
    fn fill_panel(&self, plan: &Plan, rows: Rows, count: usize, staging: &mut [f32], panel: &mut [f32]);
    /// The tile form: adds each panel times each record to `sums`, which holds, for each column, the rows of
    /// [`BLOCK_PANELS`] panels.
    fn multiply_panels(&self, plan: &Plan, block: Block, sums: &mut [f32]);
}

impl<T: Isa> ProductKernels for Tiered<T> {
    fn plan(&self, dtype: DType, wanted: Form, exact: bool) -> Plan {
        Plan::new::<T>(dtype, wanted, exact)
    }

    fn few_columns(&self, dtype: DType, depth: usize) -> usize {
        plan::few_columns::<T>(dtype, depth)
    }

    fn encode_span(&self, plan: &Plan, x: &[f32], record: &mut [f32]) {
        column::encode(self.0, plan, x, record);
    }

    fn dot_rows(&self, plan: &Plan, rows: Rows, streams: Streams, records: &[f32], out: &mut [f32]) {
        let count = out.len() / (Streams::COUNT * streams.len);
        if plan.is_integer() {
            dot::dot(self.0, plan, rows, streams, count, records, out);
        } else {
            float::dot(self.0, plan.dtype, rows, streams, count, records, out);
        }
    }

    fn fill_panel(&self, plan: &Plan, rows: Rows, count: usize, staging: &mut [f32], panel: &mut [f32]) {
        panel::fill(self.0, plan, rows, count, staging, panel);
    }

    fn multiply_panels(&self, plan: &Plan, block: Block, sums: &mut [f32]) {
        if plan.is_integer() {
            integer::multiply(self.0, plan, block, sums);
        } else {
            float::multiply(self.0, plan, block, sums);
        }
    }
}
