//! The micro-kernels of the aarch64 tiers. A tile's two numbers are its vectors of rows and of columns: one of sums
//! has four rows of a column, or with i8mm, two rows of two columns.

use super::equip;
use crate::product::aarch64::{ByteDots, ByteTiles, LaneTiles};
use crate::product::float::FloatDots;
use crate::product::strip::ByteStrips;
use ggml_fat_tiers::table::{Armv80, Armv82, Armv86};

equip! {
    Armv80: [ByteDots, FloatDots] [] [ByteTiles<2, 4>, LaneTiles<4, 4>];
    Armv82: [ByteDots, FloatDots] [ByteStrips<4>] [ByteTiles<2, 4>, LaneTiles<4, 4>];
    Armv86: [ByteDots, FloatDots] [ByteStrips<4>] [ByteTiles<6, 2>, LaneTiles<4, 4>];
}
