//! The micro-kernels for weights that are multiplied as floats.

mod dot;
mod tile;

pub use dot::FloatDots;
pub use tile::{Bf16Tiles, FloatTiles};

/// Makes a record of plain floats.
fn copy_padded(x: &[f32], record: &mut [f32]) {
    let (values, padding) = record.split_at_mut(x.len());
    values.copy_from_slice(x);
    padding.fill(0.0);
}
