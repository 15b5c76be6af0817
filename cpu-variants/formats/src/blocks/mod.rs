//! The quantised formats, a file for each close family.
//!
//! Each file opens with its layouts: byte offsets, then the value of element `i`. `plane<B, R>` is defined in
//! [`crate::bits`]. A decoder gets one block and room for its values; an encoder gets a zeroed block.

pub mod fp4;
mod grid;
pub mod iq1;
pub mod iq2;
pub mod iq3;
pub mod iq4;
pub mod k_affine;
pub mod k_symmetric;
pub mod low_bit;
pub mod q4_q5;
pub mod q8;
pub mod ternary;
