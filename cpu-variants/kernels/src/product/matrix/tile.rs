//! Multiplying panels in matrix registers. The left ones take the records of 16 columns each, and the right ones 16 rows.

use super::{PANELS, PART, RECORD, STEP, WIDTH, WORDS};
use crate::product::{Block, Lookahead};
use ggml_fat_simd::{MatrixRegisters, MatrixUnit, SIDE, prefetch_far};

/// The words from one column's sums to the next one's.
const STRIDE: usize = PANELS * WIDTH;
/// The most lines of the next tile's records that a step asks for.
const MOST_LINES: usize = 8;

/// Multiplies a block, whose steps may be `SPLIT`.
pub fn multiply<U: MatrixUnit, const SPLIT: bool>(unit: U, block: &mut Block, sums: &mut [f32]) {
    let whole = block.records.len() / (WIDTH * RECORD) * WIDTH;
    let ((records, last_records), (sums, last_sums)) =
        (block.records.split_at(whole * RECORD), sums.split_at_mut(whole * STRIDE));
    for (records, sums) in [(records, sums), (last_records, last_sums)] {
        let (columns, block) = (WIDTH.min(records.len() / RECORD), &mut *block);
        if columns > 0 {
            unit.with_heights(
                [columns.min(SIDE), columns.saturating_sub(SIDE)],
                #[inline(always)]
                |r| tiles::<_, SPLIT>(r, block, records, columns, sums),
            );
        }
    }
}

/// Every panel times `records`, in tiles of so many `columns`. A tile's records stay in the level 1 cache, and the
/// panels pass by it.
#[inline(always)]
fn tiles<R: MatrixRegisters, const SPLIT: bool>(
    r: &mut R,
    block: &mut Block,
    records: &[f32],
    columns: usize,
    sums: &mut [f32],
) {
    let (steps, count, both) = (block.depth.div_ceil(STEP), block.panels.len() / (WIDTH * WORDS), columns > SIDE);
    let lines = (WIDTH * RECORD / SIDE).div_ceil(count * steps).min(MOST_LINES);
    let units = (Lookahead::COLUMN_UNITS * columns).div_ceil(steps);
    for (records, sums) in records.chunks(WIDTH * RECORD).zip(sums.chunks_mut(WIDTH * STRIDE)) {
        let mut ahead = 4 * WIDTH * RECORD;
        if block.is_first {
            sums.chunks_mut(STRIDE).for_each(|sums| sums[..count * WIDTH].fill(0.0));
        }
        for (index, panel) in block.panels.chunks_exact(WIDTH * WORDS).enumerate() {
            let sums = &mut sums[index * WIDTH..];
            r.load_sums::<0, 0>(sums, STRIDE);
            r.load_sums::<0, 1>(&sums[SIDE..], STRIDE);
            if both {
                r.load_sums::<1, 0>(&sums[SIDE * STRIDE..], STRIDE);
                r.load_sums::<1, 1>(&sums[SIDE * STRIDE + SIDE..], STRIDE);
            }
            for (step, weights) in panel.chunks_exact(if SPLIT { 2 * PART } else { PART }).enumerate().take(steps) {
                let x = &records[step * SIDE..];
                if SPLIT {
                    add(r, both, Some(x), Some(&weights[PART..]));
                    add(r, both, None, Some(weights));
                    add(r, both, Some(&x[WORDS / 2..]), None);
                } else {
                    add(r, both, Some(x), Some(weights));
                }
                block.lookahead.advance(units);
                for _ in 0..lines {
                    prefetch_far(records, ahead);
                    ahead += 64;
                }
            }
            r.store_sums::<0, 0>(sums, STRIDE);
            r.store_sums::<0, 1>(&mut sums[SIDE..], STRIDE);
            if both {
                r.store_sums::<1, 0>(&mut sums[SIDE * STRIDE..], STRIDE);
                r.store_sums::<1, 1>(&mut sums[SIDE * STRIDE + SIDE..], STRIDE);
            }
        }
    }
}

/// Adds the products of a step, for one left register or `both`. An operand that is not given is still in its registers.
/// Those are not renamed, so each is loaded as late as it can be, long after its last use.
#[inline(always)]
fn add<R: MatrixRegisters>(r: &mut R, both: bool, x: Option<&[f32]>, weights: Option<&[f32]>) {
    if let Some(x) = x {
        r.load_left::<0>(x, RECORD);
    }
    if let Some(weights) = weights {
        r.load_right::<0>(weights, WIDTH);
    }
    r.add_products::<0, 0>();
    if let Some(weights) = weights {
        r.load_right::<1>(&weights[SIDE..], WIDTH);
    }
    r.add_products::<0, 1>();
    if both {
        if let Some(x) = x {
            r.load_left::<1>(&x[SIDE * RECORD..], RECORD);
        }
        r.add_products::<1, 0>();
        r.add_products::<1, 1>();
    }
}
