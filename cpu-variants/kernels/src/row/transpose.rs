//! Transposing a matrix of 32-bit values.

use crate::enter;
use ggml_fat_simd::{Floats, Isa};

/// See [`RowKernels::transpose`](super::RowKernels::transpose).
pub fn transpose<T: Isa>(
    isa: T,
    from: &[f32],
    from_stride: usize,
    shape: [usize; 2],
    to: &mut [f32],
    to_stride: usize,
) {
    let [rows, columns] = shape;
    let s = isa.floats();
    enter!(isa, {
        let lanes = T::Floats::LANES;
        // Small strides let the optimiser see that no index below overflows.
        assert!((from_stride | to_stride) >> 32 == 0);
        let (whole_rows, whole_columns) = (rows - rows % lanes, columns - columns % 4);
        for row in (0..whole_rows).step_by(lanes) {
            for column in (0..whole_columns).step_by(4) {
                let from = &from[row * from_stride + column..][..(lanes - 1) * from_stride + 4];
                let mut block = [s.splat(0.0); 4];
                for i in 0..4 {
                    block[i] = s.load_quads(&from[i * from_stride..], 4 * from_stride);
                }
                let block = s.transpose_quads(block);
                let to = &mut to[column * to_stride + row..][..3 * to_stride + lanes];
                for i in 0..4 {
                    s.store(block[i], &mut to[i * to_stride..]);
                }
            }
        }
        for row in if whole_columns == columns { whole_rows } else { 0 }..rows {
            for column in if row < whole_rows { whole_columns } else { 0 }..columns {
                to[column * to_stride + row] = from[row * from_stride + column];
            }
        }
    });
}
