//! Worked examples: a few bytes of a block, and the value that its layout gives one element.

use ggml_fat_formats::DType;
use ggml_fat_formats::codebook::{IQ1, IQ2_S, IQ2_XS, IQ2_XXS, IQ3_S, IQ3_XXS, even_signs};

/// The high bytes of the halves 1, 2 and 0.5, whose low bytes are zero.
const ONE: u8 = 0x3c;
const TWO: u8 = 0x40;
const HALF: u8 = 0x38;

/// One element of a block that is zero but for the given offsets.
fn element(dtype: DType, bytes: &[(usize, u8)], index: usize) -> f32 {
    let (mut block, mut values) = (vec![0; dtype.block_bytes()], vec![0.0; dtype.block_len()]);
    for &(at, byte) in bytes {
        block[at] = byte;
    }
    dtype.dequantize(&block, &mut values);
    values[index]
}

fn encode(dtype: DType, first: &[f32]) -> Vec<u8> {
    let (mut block, mut values) = (vec![0xff; dtype.block_bytes()], vec![0.0; dtype.block_len()]);
    values[..first.len()].copy_from_slice(first);
    dtype.quantize(&values, &mut block);
    block
}

#[test]
fn one_scale() {
    assert_eq!(element(DType::Q4_0, &[(1, TWO), (5, 0xb0)], 19), 2.0 * (11.0 - 8.0));
    assert_eq!(element(DType::Q4_1, &[(1, TWO), (3, HALF), (7, 0x0b)], 3), 2.0 * 11.0 + 0.5);
    assert_eq!(element(DType::Q5_0, &[(1, TWO), (4, 0x08), (9, 0xb0)], 19), 2.0 * (27.0 - 16.0));
    assert_eq!(element(DType::Q5_1, &[(1, TWO), (3, HALF), (6, 0x08), (11, 0xb0)], 19), 2.0 * 27.0 + 0.5);
    assert_eq!(element(DType::Q8_0, &[(1, HALF), (33, 0x80)], 31), -64.0);
    assert_eq!(element(DType::Q8_1, &[(1, HALF), (35, 0x7f)], 31), 63.5);
    assert_eq!(element(DType::Q8_K, &[(3, 0x40), (259, 0xfd)], 255), -6.0);
    assert_eq!([9, 10].map(|i| element(DType::Q1_0, &[(1, TWO), (3, 0x02)], i)), [2.0, -2.0]);
    assert_eq!(element(DType::Q2_0, &[(1, TWO), (3, 0x30)], 6), 4.0);
    assert_eq!(element(DType::TQ2_0, &[(65, TWO), (33, 0x20)], 128 + 64 + 1), 2.0);
    // 57 / 256 is a little over 0.02 in base 3.
    assert_eq!([161, 177].map(|i| element(DType::TQ1_0, &[(53, TWO), (33, 57)], i)), [-2.0, 2.0]);
    assert_eq!(element(DType::IQ4_NL, &[(1, TWO), (2, 0xf0)], 16), 226.0);
    assert_eq!(element(DType::MXFP4, &[(0, 129), (1, 0xf0)], 16), -24.0);
    assert_eq!(element(DType::NVFP4, &[(1, 0x40), (12, 0x50)], 24), 6.0);
}

#[test]
fn a_scale_for_each_group() {
    let q2 = [(81, TWO), (83, HALF), (10, 0x35), (49, 0x0c)];
    assert_eq!(element(DType::Q2_K, &q2, 161), 2.0 * 5.0 * 3.0 - 0.5 * 3.0);
    let q3 = [(109, TWO), (98, 0x50), (106, 0x30), (1, 0x20), (65, 0x0c)];
    assert_eq!(element(DType::Q3_K, &q3, 161), 2.0 * (53.0 - 32.0) * (7.0 - 4.0));
    let header = [(1, TWO), (3, HALF), (5, 0x80), (9, 0x40), (13, 0x35)];
    let q4 = [&header[..], &[(81, 0x70)]].concat();
    assert_eq!(element(DType::Q4_K, &q4, 161), 2.0 * 37.0 * 7.0 - 0.5 * 19.0);
    let q5 = [&header[..], &[(17, 0x20), (113, 0x70)]].concat();
    assert_eq!(element(DType::Q5_K, &q5, 161), 2.0 * 37.0 * 23.0 - 0.5 * 19.0);
    let q6 = [(209, TWO), (202, 0xfd), (97, 0x07), (161, 0x0c)];
    assert_eq!(element(DType::Q6_K, &q6, 161), 2.0 * -3.0 * (55.0 - 32.0));
    let iq4 = [(1, TWO), (3, 0x08), (6, 0x30), (89, 0x09)];
    assert_eq!(element(DType::IQ4_XS, &iq4, 161), 2.0 * (35.0 - 32.0) * 13.0);
}

#[test]
fn grids() {
    assert_eq!([0x01, 0x03, 0xff].map(even_signs), [0x81, 0x03, 0xff]);
    let level = f32::from;
    let xxs = [(1, ONE), (10, 200), (14, 0x01), (17, 0x30)];
    assert_eq!(element(DType::IQ2_XXS, &xxs, 39), -7.0 / 8.0 * level(IQ2_XXS[200][7]));
    let xs = [(1, ONE), (6, 44), (7, 0x05), (66, 0x30)];
    assert_eq!(element(DType::IQ2_XS, &xs, 17), -7.0 / 8.0 * level(IQ2_XS[300][1]));
    let s = [(1, ONE), (4, 232), (36, 0x02), (66, 0x30), (74, 0x30)];
    assert_eq!(element(DType::IQ2_S, &s, 17), -7.0 / 8.0 * level(IQ2_S[1000][1]));
    let xxs = [(1, ONE), (11, 200), (70, 0x20), (73, 0x30)];
    assert_eq!(element(DType::IQ3_XXS, &xxs, 37), -7.0 / 4.0 * level(IQ3_XXS[200][1]));
    let s = [(1, ONE), (11, 44), (67, 0x02), (78, 0x20), (106, 0x30)];
    assert_eq!(element(DType::IQ3_S, &s, 37), -7.0 * level(IQ3_S[300][1]));
    let s = [(1, ONE), (7, 208), (36, 0x38), (37, 0xb0)];
    assert_eq!(element(DType::IQ1_S, &s, 41), 7.0 * (level(IQ1[2000][1]) - 0.125));
    let m = [(5, 208), (34, 0xf0), (48, 0xc0), (55, 0x40)];
    assert_eq!(element(DType::IQ1_M, &m, 41), 2.0 * 7.0 * (level(IQ1[2000][1]) - 0.125));
}

#[test]
fn quantisers_round_as_ggml_does() {
    assert_eq!(encode(DType::Q4_0, &[-8.0, 8.0, 0.5, -0.5])[..6], [0, ONE, 0x80, 0x8f, 0x89, 0x88]);
    assert_eq!(encode(DType::Q8_0, &[127.0, 2.5, -2.5])[..6], [0, ONE, 127, 3, 0xfd, 0]);
    assert_eq!(encode(DType::Q8_1, &[127.0, -125.0])[..4], [0, ONE, 0, TWO]);
    let q8_k = encode(DType::Q8_K, &[127.0, 2.5]);
    assert_eq!((&q8_k[..6], &q8_k[260..264]), (&[0, 0, 0x80, 0xbf, 0x81, 0xfe][..], &[0x7f, 0xff, 0, 0][..]));
    assert_eq!(encode(DType::MXFP4, &[6.0, 2.5, -0.25, -1.0])[..5], [127, 7, 4, 0, 10]);
    assert_eq!(encode(DType::I32, &[-2.9]), (-2_i32).to_le_bytes());
    assert_eq!(encode(DType::I8, &[300.0]), [127]);
}

#[test]
#[should_panic(expected = "33 values are not 34 bytes of whole q8_0 blocks")]
fn part_of_a_block_is_refused() {
    DType::Q8_0.dequantize(&[0; 34], &mut [0.0; 33]);
}
