//! The records of the strip form. All that a group needs lies together, so one index serves every part of every column.

use crate::product::integer::scheme::{Elements, record as spread};

/// The words of a group: its codes, then where its other parts start. Offsets and sums have one for each half.
pub const OFFSETS: usize = 8;
pub const STEP: usize = 10;
pub const SUMS: usize = 11;
pub type Group = [f32; 13];

pub type Record = [Group; 8];
/// The length of a record.
pub const RECORD: usize = size_of::<Record>() / 4;

/// A record as [the other forms](crate::product::integer::record) have it.
pub type Spread = [f32; spread::CODES + Elements::Bytes.span_words()];

/// Gathers each group's parts.
#[inline(always)]
pub fn gather(from: &Spread, record: &mut [f32]) {
    for (g, group) in record[..RECORD].as_chunks_mut::<13>().0.iter_mut().enumerate() {
        for half in 0..2 {
            group[4 * half..][..4].copy_from_slice(&from[spread::CODES + g % 4 * 16 + g / 4 * 4 + 8 * half..][..4]);
            group[OFFSETS + half] = from[spread::OFFSETS + 8 * half + g];
            group[SUMS + half] = from[spread::SUMS + 8 * half + g];
        }
        group[STEP] = from[spread::SCALES + g];
    }
}

/// Puts two offsets in the place of a group's sum, as words: those of its `halves`, or else its own and the next group's.
#[inline(always)]
pub fn pair_offsets(halves: bool, record: &mut [f32]) {
    let groups = record[..RECORD].as_chunks_mut::<13>().0;
    for g in (0..8).step_by(if halves { 1 } else { 2 }) {
        let second = if halves { groups[g][OFFSETS + 1] } else { groups[g + 1][OFFSETS] };
        groups[g][SUMS] = f32::from_bits(groups[g][OFFSETS].to_bits() & 0xffff | second.to_bits() << 16);
    }
}
