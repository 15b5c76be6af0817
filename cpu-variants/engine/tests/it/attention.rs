//! `FLASH_ATTN_EXT`, at sizes on both sides of every tile, panel and chunk.

use crate::harness::{check, compute, inputs, tiers};
use ggml_fat_engine::Error;
use ggml_fat_reference::DType::{self, BF16, F16, F32, I32, Q4_0, Q8_0};
use ggml_fat_reference::{Case, Operand, Values};

/// Nothing is rounded below `f32`, so the limit is far tighter than upstream's.
const LIMIT: f64 = 1e-10;
const MASK: usize = 3;
/// Token counts that get rows and panels on every tier, with groups of three.
const BOTH_FORMS: [usize; 2] = [1, 19];

/// A tensor of `[len, tokens, heads, batches]` with each token's heads adjacent, as llama.cpp has them.
fn by_token(dtype: DType, [len, tokens, heads, batches]: [usize; 4]) -> Operand {
    let mut operand = Operand::contiguous(dtype, [len, heads, tokens, batches]);
    operand.ne.swap(1, 2);
    operand.nb.swap(1, 2);
    operand
}

/// Two batches of two groups, with a mask.
fn attention(dtype: DType, [key_len, value_len]: [usize; 2], group: usize, tokens: usize, keys: usize) -> Case {
    let mut case = Case::new("FLASH_ATTN_EXT", Operand::contiguous(F32, [value_len, 2 * group, tokens, 2]));
    case.params[0] = 0.125_f32.to_bits() as i32;
    case.src[0] = Some(by_token(F32, [key_len, tokens, 2 * group, 2]));
    case.src[1] = Some(by_token(dtype, [key_len, keys, 2, 2]));
    case.src[2] = Some(by_token(dtype, [value_len, keys, 2, 2]));
    case.src[MASK] = Some(Operand::contiguous(F16, [keys, tokens, 1, 2]));
    case
}

/// Inputs whose mask holds only zeros and minus infinities.
fn masked(case: &Case, shown: impl Fn(usize, usize) -> bool) -> Vec<Vec<u8>> {
    let (mut inputs, [keys, tokens, ..]) = (inputs(case), case.src[MASK].unwrap().ne);
    for (index, half) in inputs[MASK].chunks_exact_mut(2).enumerate() {
        half.copy_from_slice(if shown(index / keys % tokens, index % keys) { &[0, 0] } else { &[0, 0xfc] });
    }
    inputs
}

fn check_seeded(case: &Case) {
    check(case, &inputs(case), LIMIT);
}

#[test]
fn reads_any_cache_type_for_any_group() {
    for dtype in [F32, F16, BF16, Q8_0, Q4_0] {
        for (group, tokens) in [(1, 1), (2, 1), (3, 1), (4, 1), (7, 1), (1, 5), (5, 11)] {
            check_seeded(&attention(dtype, [64, 96], group, tokens, 131));
        }
    }
}

#[test]
fn takes_any_head_size_and_any_number_of_keys() {
    for tokens in BOTH_FORMS {
        for (lens, keys) in [([40, 40], 1), ([72, 13], 64), ([7, 80], 65), ([32, 32], 1601)] {
            let mut case = attention(F16, lens, 3, tokens, keys);
            check_seeded(&case);
            case.src[MASK] = None;
            check_seeded(&case);
        }
    }
}

#[test]
fn follows_the_masks_that_hosts_make() {
    for tokens in [1, 3, 70] {
        let case = attention(F16, [32, 32], 3, tokens, 256);
        check(&case, &masked(&case, |token, key| key <= token), LIMIT);
        check(&case, &masked(&case, |token, key| key <= token + 150), LIMIT);
        check(&case, &masked(&case, |token, key| (token + 130..token + 170).contains(&key)), LIMIT);
        check(&case, &masked(&case, |token, key| key / 50 % 3 == token % 3), LIMIT);
    }
}

#[test]
fn a_query_that_sees_nothing_gives_zeros() {
    for tokens in BOTH_FORMS {
        let case = attention(F16, [32, 32], 3, tokens, 300);
        check(&case, &masked(&case, |token, _| token % 2 == 1), LIMIT);
        for kernels in tiers() {
            assert!(compute(&case, &masked(&case, |_, _| false), kernels, 2).unwrap().iter().all(|&byte| byte == 0));
        }
    }
}

#[test]
fn the_padding_of_a_cache_may_hold_anything() {
    for tokens in BOTH_FORMS {
        let case = attention(F16, [32, 32], 3, tokens, 256);
        let mut inputs = masked(&case, |token, key| key <= token + 100);
        for cache in [1, 2] {
            let nb = case.src[cache].unwrap().nb;
            inputs[cache].chunks_mut(nb[3]).for_each(|batch| batch[(tokens + 100) * nb[1]..].fill(0xff));
        }
        check(&case, &inputs, LIMIT);
    }
}

#[test]
fn a_value_that_is_not_finite_reaches_only_the_queries_that_see_it() {
    for (dtype, len) in [(F32, 32), (F16, 32), (F16, 40), (BF16, 32), (Q8_0, 64), (Q4_0, 32)] {
        for (tokens, stale) in [(1, f32::INFINITY), (2, f32::NAN), (19, f32::NAN), (19, f32::NEG_INFINITY)] {
            let case = attention(dtype, [len, len], 3, tokens, 200);
            // Token 1 alone sees keys 10 to 19.
            let clean = masked(&case, |token, key| token == 1 || !(10..20).contains(&key));
            let mut dirty = clean.clone();
            for (cache, key) in [1, 2].into_iter().flat_map(|cache| (10..20).map(move |key| (cache, key))) {
                // A quantised block starts with its scale.
                let first = if dtype.is_quantized() { F16 } else { dtype };
                let at = key * case.src[cache].unwrap().nb[1];
                if cache == 2 || tokens == 1 {
                    first.quantize(&[stale], &mut dirty[cache][at..][..first.block_bytes()]);
                }
            }
            for kernels in tiers() {
                let [clean, dirty] = [&clean, &dirty].map(|inputs| compute(&case, inputs, kernels, 2).unwrap());
                for (index, (clean, dirty)) in clean.as_chunks().0.iter().zip(dirty.as_chunks().0).enumerate() {
                    let (column, head, token) = (index % len, index / len % 6, index / len / 6);
                    let sees = token == 1 && tokens > 1 && head < 3 && column < dtype.block_len();
                    let [clean, dirty] = [*clean, *dirty].map(f32::from_le_bytes);
                    assert!(
                        if sees { !dirty.is_finite() } else { dirty == clean },
                        "{dtype} {tokens} {index}: {dirty}"
                    );
                }
            }
        }
    }
}

#[test]
fn applies_slopes_caps_and_sinks() {
    for tokens in BOTH_FORMS {
        for (max_bias, cap, keys) in [(8.0_f32, 0.0_f32, 50), (0.0, 2.0, 50), (8.0, 10.0, 400)] {
            let mut case = attention(F16, [32, 32], 3, tokens, keys);
            case.params[1..3].copy_from_slice(&[max_bias.to_bits() as i32, cap.to_bits() as i32]);
            case.src[MASK] = Some(Operand::contiguous(F16, [keys, tokens, 2, 1]));
            case.src[4] = Some(Operand::contiguous(F32, [6, 1, 1, 1]));
            check_seeded(&case);
        }
    }
}

#[test]
fn survives_extreme_scores_and_values() {
    for tokens in BOTH_FORMS {
        let mut case = attention(F16, [64, 64], 3, tokens, 400);
        case.values = Values::Extreme;
        check_seeded(&case);
    }
}

#[test]
fn keys_and_values_may_differ_in_type_layout_and_heads() {
    for tokens in BOTH_FORMS {
        let mut case = attention(Q8_0, [64, 32], 6, tokens, 100);
        case.src[2] = Some(Operand::contiguous(F16, [32, 100, 3, 1]));
        check_seeded(&case);
    }
}

#[test]
fn follows_row_lists_and_bias_indices_within_their_range() {
    for tokens in BOTH_FORMS {
        let mut case = attention(F16, [32, 32], 3, tokens, 150);
        case.params[1] = 4.0_f32.to_bits() as i32;
        case.params[5] = 1;
        case.src[1..3].fill(Some(by_token(F16, [32, 200, 2, 1])));
        case.src[5] = Some(Operand::contiguous(I32, [150, 2, 1, 1]));
        case.src[6] = Some(Operand::contiguous(F32, [9, 6, 2 * tokens, 1]));
        case.src[7] = Some(Operand::contiguous(I32, [150, 2 * tokens, 1, 1]));
        check_seeded(&case);
        for (source, len) in [(5, 200), (7, 9)] {
            let mut inputs = masked(&case, |_, _| true);
            inputs[source][..4].copy_from_slice(&200_i32.to_le_bytes());
            assert_eq!(compute(&case, &inputs, tiers()[0], 2), Err(Error::OutOfRange { index: 200, len }));
        }
    }
}

#[test]
fn refuses_a_mask_that_is_too_small() {
    let mut case = attention(F16, [32, 32], 3, 2, 64);
    let mut inputs = inputs(&case);
    case.src[MASK] = Some(Operand::contiguous(F16, [32, 2, 1, 2]));
    inputs[MASK].truncate(256);
    assert!(matches!(compute(&case, &inputs, tiers()[0], 1), Err(Error::Unsupported(need)) if need.contains("mask")));
}
