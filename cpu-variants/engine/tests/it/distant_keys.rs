//! `FLASH_ATTN_EXT` in a context so long that most of its quantised keys are scored as bytes.

use crate::attention::{WORD_LIMIT, attention, masked};
use crate::harness::{check, compute, tiers};
use ggml_fat_reference::Case;
use ggml_fat_reference::DType::{F16, F32, IQ4_NL, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};

const KEYS: usize = 907;
/// Groups and tokens: one call that is no whole number of strips, and several calls.
const SHAPES: [[usize; 2]; 2] = [[17, 1], [3, 23]];

/// The same inputs, with the queries rounded as upstream rounds them for quantised keys.
fn with_rounded_queries(mut inputs: Vec<Vec<u8>>) -> Vec<Vec<u8>> {
    let mut queries = vec![0.0; inputs[0].len() / 4];
    let mut blocks = vec![0; Q8_0.row_bytes(queries.len())];
    F32.dequantize(&inputs[0], &mut queries);
    Q8_0.quantize(&queries, &mut blocks);
    Q8_0.dequantize(&blocks, &mut queries);
    F32.quantize(&queries, &mut inputs[0]);
    inputs
}

/// Rounding such queries again loses nothing, so the limit is as tight as for near keys.
fn check_with_rounded_queries(case: &Case, shown: impl Fn(usize, usize) -> bool) {
    check(case, &with_rounded_queries(masked(case, shown)), WORD_LIMIT);
}

#[test]
fn every_type_and_length_of_key_is_scored() {
    for dtype in [Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL] {
        check_with_rounded_queries(&attention(dtype, [64, 32], 17, 1, KEYS), |_, _| true);
    }
    for (dtype, len) in [(Q8_0, 288), (Q4_0, 96)] {
        let mut case = attention(dtype, [len, 32], 3, 23, KEYS);
        case.src[2] = attention(F16, [len, 32], 3, 23, KEYS).src[2];
        check_with_rounded_queries(&case, |token, key| key <= KEYS - 23 + token);
    }
}

#[test]
fn masks_may_start_and_end_among_them() {
    let case = attention(Q4_0, [32, 32], 3, 23, KEYS);
    check_with_rounded_queries(&case, |token, key| (30 * token + 3..30 * token + 250).contains(&key));
    check_with_rounded_queries(&case, |token, key| key / 50 % 3 == token % 3);
}

#[test]
fn they_lose_less_than_upstream_does_by_rounding_its_queries() {
    for (dtype, [group, tokens]) in [Q8_0, Q4_0].into_iter().zip(SHAPES) {
        let case = attention(dtype, [64, 64], group, tokens, KEYS);
        let inputs = masked(&case, |_, _| true);
        let rounded = compute(&case, &with_rounded_queries(inputs.clone()), tiers()[0], 1).unwrap();
        check(&case, &inputs, case.compare(&case.expect(&inputs), &rounded).unwrap());
    }
}

#[test]
fn the_values_may_be_a_view_of_them() {
    for [group, tokens] in SHAPES {
        let case = attention(Q4_0, [64, 64], group, tokens, KEYS);
        let mut apart = masked(&case, |_, _| true);
        apart[2] = apart[1].clone();
        let shared = [0, 1, 1, 3].map(|source| &apart[source]);
        for kernels in tiers() {
            assert!(compute(&case, &shared, kernels, 2) == compute(&case, &apart, kernels, 2), "{}", kernels.tier());
        }
    }
}

#[test]
fn a_hidden_one_may_hold_anything() {
    for [group, tokens] in SHAPES {
        let case = attention(Q4_1, [32, 32], group, tokens, KEYS);
        let clean = masked(&case, |_, key| !(300..310).contains(&key));
        let mut dirty = clean.clone();
        for cache in [1, 2] {
            let stride = case.src[cache].unwrap().nb[1];
            dirty[cache][300 * stride..310 * stride].fill(0xff);
        }
        for kernels in tiers() {
            assert!(compute(&case, &dirty, kernels, 2) == compute(&case, &clean, kernels, 2), "{}", kernels.tier());
        }
    }
}
