//! Transposing a matrix of 32-bit values.

use crate::{enter, inlined};
use ggml_fat_simd::{Floats, Isa, Spaced};
use std::ops::Range;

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
        match rows {
            2 if to_stride == 2 => return zip::<2>(from, from_stride, columns, to),
            3 if to_stride == 3 => return zip::<3>(from, from_stride, columns, to),
            _ => {}
        }
        let one_by_one = inlined!(|rows: Range<usize>, first: usize, to: &mut [f32]| {
            for row in rows.take_while(|_| first < columns) {
                for column in first..columns {
                    to[column * to_stride + row] = from[row * from_stride + column];
                }
            }
        });
        let mut done = 0;
        while done + lanes <= rows {
            // The last block of columns may be narrow, if there is something to read after it.
            let room = (done + lanes - 1) * from_stride + columns.next_multiple_of(4) <= from.len();
            let blocked = if room { columns } else { columns - columns % 4 };
            one_by_one(done..done + lanes, blocked, to);
            for column in (0..blocked).step_by(4) {
                let from = &from[done * from_stride + column..][..(lanes - 1) * from_stride + 4];
                let mut block = [s.splat(0.0); 4];
                for i in 0..4 {
                    block[i] = s.load_quads(&from[i * from_stride..], 4 * from_stride);
                }
                let (block, to) = (s.transpose_quads(block), &mut to[column * to_stride + done..]);
                if column + 4 <= columns {
                    let mut to = Spaced::new_mut(to, [4, lanes], to_stride);
                    for i in 0..4 {
                        s.store(block[i], to.row_mut(i));
                    }
                } else {
                    for i in (0..3).filter(|i| column + i < columns) {
                        s.store(block[i], &mut to[i * to_stride..]);
                    }
                }
            }
            done += lanes;
        }
        one_by_one(done..rows, 0, to);
    });
}

/// Interleaves a few rows, which the optimiser does with shuffles.
#[inline(always)]
fn zip<const ROWS: usize>(from: &[f32], stride: usize, columns: usize, to: &mut [f32]) {
    let from = Spaced::new(from, [ROWS, columns], stride);
    for (column, to) in (0..columns).zip(&mut to.as_chunks_mut::<ROWS>().0[..columns]) {
        for row in 0..ROWS {
            to[row] = from.row(row)[column];
        }
    }
}
