//! Nodes whose tasks could meet in memory.

use crate::nodes::{compute, contents, node, noise, tensor};
use ggml_fat_engine::Error;
use ggml_fat_formats::DType::{F16, F32, I64};

#[test]
fn a_product_refuses_a_result_that_overlaps_a_source() {
    let (a, b) = (noise(1, &[8, 8]), noise(2, &[8, 8]));
    for dst in [a, b] {
        let before = contents::<u32>(&dst);
        assert_eq!(
            compute(&node("MUL_MAT", &[], dst, &[a, b]), 2),
            Err(Error::Unsupported("a result apart from its sources"))
        );
        assert_eq!(contents::<u32>(&dst), before);
    }
}

#[test]
fn a_row_that_is_set_many_times_holds_its_last_values() {
    let (len, rows) = (4096, 200);
    let (from, ids) = (noise(1, &[len, rows]), tensor(I64, &[rows], &[2_i64, 0].repeat(rows / 2)));
    let values = contents::<f32>(&from);
    for _ in 0..10 {
        let dst = noise(2, &[len, 3]);
        compute(&node("SET_ROWS", &[], dst, &[from, ids]), 4).unwrap();
        assert!(contents::<f32>(&dst)[2 * len..] == values[(rows - 2) * len..][..len]);
        assert!(contents::<f32>(&dst)[..len] == values[(rows - 1) * len..]);
    }
}

#[test]
fn an_element_that_is_set_many_times_holds_one_of_its_values() {
    let count = 100_000;
    let from = tensor(F32, &[1, count], &[1_f32, -0.333].repeat(count / 2));
    let dst = tensor(F16, &[1, 2], &[0_u16; 2]);
    compute(&node("SET_ROWS", &[], dst, &[from, tensor(I64, &[count], &vec![1_i64; count])]), 4).unwrap();
    assert!(matches!(contents::<u16>(&dst)[..], [0, 0x3c00 | 0xb554]));
}

#[test]
fn a_result_that_names_a_place_twice_or_straddles_its_source_gets_one_thread() {
    let (len, rows) = (2048, 64);
    let results = [1, 4].map(|threads| {
        let memory = noise(1, &[len, rows + 1]);
        let view = |row: usize, stride| memory.view(4 * len * row, F32, [len, rows, 1, 1], [4, stride, 0, 0]).unwrap();
        compute(&node("NEG", &[], view(0, 4 * len), &[view(1, 4 * len)]), threads).unwrap();
        compute(&node("NEG", &[], view(0, 0), &[noise(2, &[len, rows])]), threads).unwrap();
        contents::<u32>(&memory)
    });
    assert!(results[0] == results[1]);
}
