//! The types that keep an index inside its slice.

use ggml_fat_simd::{Indices, Spaced};

#[test]
fn indices_wrap_into_their_table() {
    let table: [usize; 512] = std::array::from_fn(|i| 3 * i);
    let words: [u16; 32] = std::array::from_fn(|k| u16::MAX - 2111 * k as u16);
    let indices = Indices::new(words);
    for k in 0..32 {
        assert_eq!(indices.entry(&table, k), 3 * (usize::from(words[k]) % 512));
    }
}

#[test]
fn spaced_rows_stay_in_their_slice() {
    let mut data = [0, 1, 2, 3, 4, 5, 6, 7];
    Spaced::new_mut(&mut data, [3, 2], 3).row_mut(2)[0] = 9;
    assert_eq!(Spaced::new(&data, [3, 2], 3).row(2), [9, 7]);
    for (shape, stride, row) in [([3, 3], 3, 0), ([3, 2], 3, 3), ([3, 2], 1 << 63, 0), ([0, 2], 3, 0)] {
        assert!(std::panic::catch_unwind(|| Spaced::new(&data, shape, stride).row(row)).is_err());
    }
}
