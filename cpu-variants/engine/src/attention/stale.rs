//! Values that are not finite, as the hidden cells of a reused cache may be.
//!
//! The kernels multiply every value of a tile by its weight, and zero times infinity is NaN. So a task whose sums are
//! not finite runs again on tiles in which such values are zeros, and then gives them only to the queries that see them.

use crate::Context;
use ggml_fat_kernels::attention::Rows;

/// Whether no value is infinite or NaN. The loop has no branches.
#[inline]
pub fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & (value.abs() < f32::INFINITY))
}

/// Copies `count` rows to `copy`, with zeros for each block that is not finite. `found` hears the row, the column and
/// the value of each element that was not. `buffer` holds a row.
pub fn scrub<'a>(
    rows: Rows,
    count: usize,
    copy: &'a mut [u8],
    buffer: &mut [f32],
    context: &Context,
    mut found: impl FnMut(usize, usize, f32),
) -> Rows<'a> {
    let (dtype, size, values) = (rows.dtype, rows.dtype.row_bytes(rows.len), &mut buffer[..rows.len]);
    for (row, copy) in copy.chunks_exact_mut(size).take(count).enumerate() {
        copy.copy_from_slice(&rows.bytes[row * rows.stride..][..size]);
        context.kernels.decode(dtype, copy, values);
        if !all_finite(values) {
            for (column, &value) in values.iter().enumerate().filter(|(_, value)| !value.is_finite()) {
                copy[dtype.row_bytes(column)..][..dtype.block_bytes()].fill(0);
                found(row, column, value);
            }
        }
    }
    Rows { dtype, bytes: copy, len: rows.len, stride: size, ahead: Some(0) }
}
