//! `FLASH_ATTN_EXT`, at sizes on both sides of every tile, strip and chunk.

use crate::harness::{check, compute, inputs, tiers};
use crate::nodes::{node, noise};
use ggml_fat_engine::{Engine, Error, NoHost, Outcome, Steps, Team};
use ggml_fat_reference::DType::{self, BF16, F16, F32, I32, IQ4_NL, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0};
use ggml_fat_reference::{Case, Operand, Profile, Values, builtin_cases};
use std::sync::Mutex;

/// With keys that are floats nothing is rounded below `f32`, so the limit is far tighter than upstream's.
const LIMIT: f64 = 1e-10;
/// Quantised keys become 16-bit words. Upstream's 8-bit queries cost 1.5e-5 times the variance of the scores.
pub const WORD_LIMIT: f64 = 2e-7;
const MASK: usize = 3;
/// Token counts for which groups of three go through the kernels whole, and in several calls.
const BOTH_FORMS: [usize; 2] = [1, 23];
const CACHE_TYPES: [DType; 9] = [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL];

fn limit(case: &Case) -> f64 {
    if case.src[1].unwrap().dtype.is_quantized() { WORD_LIMIT } else { LIMIT }
}

/// A tensor of `[len, tokens, heads, batches]` with each token's heads adjacent, as llama.cpp has them.
fn by_token(dtype: DType, [len, tokens, heads, batches]: [usize; 4]) -> Operand {
    let mut operand = Operand::contiguous(dtype, [len, heads, tokens, batches]);
    operand.ne.swap(1, 2);
    operand.nb.swap(1, 2);
    operand
}

/// Two batches of two groups, with a mask.
pub fn attention(dtype: DType, [key_len, value_len]: [usize; 2], group: usize, tokens: usize, keys: usize) -> Case {
    let mut case = Case::new("FLASH_ATTN_EXT", Operand::contiguous(F32, [value_len, 2 * group, tokens, 2]));
    case.params[0] = 0.125_f32.to_bits() as i32;
    case.src[0] = Some(by_token(F32, [key_len, tokens, 2 * group, 2]));
    case.src[1] = Some(by_token(dtype, [key_len, keys, 2, 2]));
    case.src[2] = Some(by_token(dtype, [value_len, keys, 2, 2]));
    case.src[MASK] = Some(Operand::contiguous(F16, [keys, tokens, 1, 2]));
    case
}

/// Inputs whose mask holds only zeros and minus infinities.
pub fn masked(case: &Case, shown: impl Fn(usize, usize) -> bool) -> Vec<Vec<u8>> {
    let (mut inputs, [keys, tokens, ..]) = (inputs(case), case.src[MASK].unwrap().ne);
    for (index, half) in inputs[MASK].chunks_exact_mut(2).enumerate() {
        half.copy_from_slice(if shown(index / keys % tokens, index % keys) { &[0, 0] } else { &[0, 0xfc] });
    }
    inputs
}

fn check_seeded(case: &Case) {
    check(case, &inputs(case), limit(case));
}

#[test]
fn reads_any_cache_type_for_any_group() {
    for dtype in CACHE_TYPES {
        for (group, tokens) in [(1, 1), (2, 1), (3, 1), (5, 15)] {
            check_seeded(&attention(dtype, [64, 96], group, tokens, 131));
        }
    }
    for (dtype, group) in [F16, Q8_0].into_iter().flat_map(|dtype| (2..=20).map(move |group| (dtype, group))) {
        check_seeded(&attention(dtype, [32, if group % 2 == 0 { 64 } else { 96 }], group, 1, 21));
    }
}

/// Makes the values the start of the keys.
fn latent(dtype: DType, [key_len, value_len]: [usize; 2], tokens: usize) -> Case {
    let mut case = attention(dtype, [key_len, value_len], 3, tokens, 150);
    case.src[2].as_mut().unwrap().nb = case.src[1].unwrap().nb;
    case
}

#[test]
fn the_values_may_be_a_view_of_the_keys() {
    for (dtype, lens) in [(F16, [96, 64]), (F16, [40, 24]), (Q8_0, [96, 64])] {
        for tokens in BOTH_FORMS {
            let case = latent(dtype, lens, tokens);
            let mut apart = masked(&case, |_, key| key != 70);
            apart[1][70 * case.src[1].unwrap().nb[1]..][..2].fill(0xff);
            apart[2] = apart[1][..apart[2].len()].to_vec();
            check(&case, &apart, limit(&case));
            let shared = [0, 1, 1, 3].map(|source| &apart[source][..case.src[source].unwrap().bytes()]);
            let shared = [shared[0], shared[1], &shared[2][..apart[2].len()], shared[3]];
            for kernels in tiers() {
                assert!(compute(&case, &shared, kernels, 2) == compute(&case, &apart, kernels, 2), "{dtype} {tokens}");
            }
        }
    }
}

/// Three heads of 32 on one cache, whose keys have the given scores for the first head and a part of them for the
/// others.
fn with_scores(dtype: DType, keys: usize, score: impl Fn(usize) -> f32) -> (Case, Vec<Vec<u8>>) {
    let mut case = Case::new("FLASH_ATTN_EXT", Operand::contiguous(F32, [32, 3, 1, 1]));
    case.params[0] = 1.0_f32.to_bits() as i32;
    case.src[0] = Some(Operand::contiguous(F32, [32, 1, 3, 1]));
    case.src[1..3].fill(Some(Operand::contiguous(dtype, [32, keys, 1, 1])));
    let (mut inputs, mut row) = (inputs(&case), [0.0; 32]);
    for (head, query) in inputs[0].chunks_exact_mut(128).enumerate() {
        row[0] = [1.0, 0.75, 0.5][head];
        F32.quantize(&row, query);
    }
    for (key, bytes) in inputs[1].chunks_exact_mut(dtype.row_bytes(32)).enumerate() {
        row[0] = score(key);
        dtype.quantize(&row, bytes);
    }
    // A case that is not extreme has a limit for mild scores.
    case.values = Values::Extreme;
    (case, inputs)
}

#[test]
fn many_light_keys_count_beside_one_that_dominates() {
    for dtype in [F16, Q8_0] {
        // One key alone weighs as much as all the others.
        let (case, inputs) = with_scores(dtype, 128 << 10, |key| if key == 77_777 { 11.8 } else { 0.0 });
        check(&case, &inputs, if dtype == F16 { 1e-10 } else { 1e-6 });
    }
}

#[test]
fn rounding_does_not_add_up_over_many_keys() {
    for dtype in [Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, Q8_0] {
        // The values nearly cancel, so the least bias in them would stand out.
        let (case, inputs) = with_scores(dtype, 32 << 10, |_| 0.0);
        check(&case, &inputs, WORD_LIMIT);
    }
}

#[test]
fn weights_may_be_subnormal() {
    for dtype in [F16, Q8_0] {
        for top in [0, 500, 999] {
            let (case, inputs) =
                with_scores(dtype, 1000, |key| if key == top { 0.0 } else { -40.0 - key as f32 / 6.0 });
            check(&case, &inputs, limit(&case));
        }
    }
}

#[test]
fn words_do_not_overflow() {
    for (dtype, len) in [(Q8_0, 32), (Q8_0, 2048), (Q4_0, 576), (Q5_1, 128)] {
        let mut case = attention(dtype, [len, len], 3, 1, 130);
        let mut inputs = masked(&case, |_, _| true);
        for (source, value) in [(0, 1.0 / len as f32), (1, -3.0), (2, 5.0)] {
            let operand = case.src[source].unwrap();
            operand.dtype.quantize(&vec![value; operand.elements()], &mut inputs[source]);
        }
        // One key with another score and value shows whether the others' scores are right.
        dtype.quantize(&vec![7.0; len], &mut inputs[1][..dtype.row_bytes(len)]);
        dtype.quantize(&vec![-90.0; len], &mut inputs[2][..dtype.row_bytes(len)]);
        case.values = Values::Extreme;
        check(&case, &inputs, 1e-5);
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
    for (dtype, tokens) in [(F16, 1), (F16, 3), (F16, 70), (Q8_0, 3), (Q8_0, 70)] {
        let case = attention(dtype, [32, 64], 3, tokens, 256);
        let limit = limit(&case);
        check(&case, &masked(&case, |token, key| key <= token), limit);
        check(&case, &masked(&case, |token, key| key <= token + 150), limit);
        check(&case, &masked(&case, |token, key| (token + 130..token + 170).contains(&key)), limit);
        check(&case, &masked(&case, |token, key| key / 50 % 3 == token % 3), limit);
    }
}

#[test]
fn threads_change_no_bit_when_each_head_sees_other_keys() {
    for dtype in [F16, Q8_0] {
        let mut case = attention(dtype, [128, 128], 4, 1, 90);
        case.src[MASK] = Some(Operand::contiguous(F16, [90, 1, 8, 2]));
        let mut inputs = masked(&case, |_, _| true);
        for (head, row) in inputs[MASK].as_chunks_mut::<2>().0.chunks_mut(90).enumerate() {
            row[..head % 4 * 8].fill([0, 0xfc]);
        }
        for kernels in tiers() {
            assert!(compute(&case, &inputs, kernels, 1) == compute(&case, &inputs, kernels, 16), "{dtype}");
        }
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
    for (dtype, tokens) in [F16, Q4_1].into_iter().flat_map(|dtype| BOTH_FORMS.map(|tokens| (dtype, tokens))) {
        let case = attention(dtype, [32, 64], 3, tokens, 256);
        let mut inputs = masked(&case, |token, key| key <= token + 100);
        for cache in [1, 2] {
            let nb = case.src[cache].unwrap().nb;
            inputs[cache].chunks_mut(nb[3]).for_each(|batch| batch[(tokens + 100) * nb[1]..].fill(0xff));
        }
        check(&case, &inputs, limit(&case));
    }
}

#[test]
fn a_value_reaches_only_the_queries_that_see_it() {
    for (dtype, len) in [(F32, 32), (F16, 64), (F16, 40), (BF16, 32), (Q8_0, 64), (Q4_0, 32)] {
        let (infinity, nan) = (f32::INFINITY, f32::NAN);
        let few = [(1, 1, infinity), (1, 2, nan), (3, 1, infinity), (3, 2, nan), (3, 2, 6e4)];
        for (group, tokens, stale) in few.into_iter().chain([(3, 23, nan), (3, 23, -infinity), (3, 23, 6e4)]) {
            let case = attention(dtype, [len, len], group, tokens, 200);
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
                    let (column, head, token) = (index % len, index / len % (2 * group), index / len / (2 * group));
                    let [clean, dirty] = [*clean, *dirty].map(f32::from_le_bytes);
                    let right = match column {
                        _ if tokens == 1 || token != 1 || head >= group => dirty == clean,
                        0 => dirty != clean && dirty.is_finite() == stale.is_finite(),
                        // A quantised row has one step for all its blocks.
                        _ => dtype.is_quantized() || dirty == clean,
                    };
                    assert!(right, "{dtype} {tokens} {index}: {dirty}");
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
        for (keys, values) in [(Q8_0, F16), (Q8_0, Q4_0), (F16, Q5_1)] {
            case.src[1] = Some(by_token(keys, [64, 100, 2, 2]));
            case.src[2] = Some(Operand::contiguous(values, [32, 100, 3, 1]));
            check_seeded(&case);
        }
    }
}

#[test]
fn the_heads_of_a_cache_may_lie_any_distance_apart() {
    let mut case = attention(F16, [64, 64], 3, 1, 16);
    case.src[1].as_mut().unwrap().nb = [2, 320, 130, 16 * 320];
    check_seeded(&case);
}

#[test]
fn follows_row_lists_and_bias_indices_within_their_range() {
    for (dtype, tokens) in [F16, Q8_0].into_iter().flat_map(|dtype| BOTH_FORMS.map(|tokens| (dtype, tokens))) {
        let mut case = attention(dtype, [32, 32], 3, tokens, 150);
        case.params[1] = 4.0_f32.to_bits() as i32;
        case.params[5] = 1;
        case.src[1..3].fill(Some(by_token(dtype, [32, 200, 2, 1])));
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

#[test]
fn the_indexer_matches_the_oracle() {
    let cases = builtin_cases(Profile::Full).into_iter().filter(|case| case.op == "LIGHTNING_INDEXER");
    assert!(cases.step_by(4).map(|case| check(&case, &inputs(&case), LIMIT)).count() > 4);
}

#[test]
fn the_indexer_skips_hidden_keys_whatever_they_hold() {
    let (keys, tokens) = (1000, 5);
    let mut case = Case::new("LIGHTNING_INDEXER", Operand::contiguous(F32, [keys, tokens, 1, 1]));
    case.src[0] = Some(Operand::contiguous(F32, [32, 40, tokens, 1]));
    case.src[1] = Some(Operand::contiguous(F16, [32, 1, keys, 1]));
    case.src[2] = Some(Operand::contiguous(F32, [40, tokens, 1, 1]));
    case.src[MASK] = Some(Operand::contiguous(F16, [keys, tokens, 1, 1]));
    let clean = masked(&case, |token, key| key != 300 && (7..400 + token).contains(&key));
    check(&case, &clean, LIMIT);
    let mut dirty = clean.clone();
    for key in [0, 300, 999] {
        dirty[1][64 * key..][..64].fill(0xff);
    }
    for kernels in tiers() {
        assert!(compute(&case, &dirty, kernels, 2) == compute(&case, &clean, kernels, 2));
    }
}

/// So many threads, which run nothing, but note the threads and the tasks of the first step.
struct Crowd(usize, Mutex<[usize; 2]>);

impl Team for Crowd {
    fn threads(&self) -> usize {
        self.0
    }

    fn walk(&self, steps: &dyn Steps) -> Outcome {
        let mut first = self.1.lock().unwrap();
        if *first == [0; 2] {
            *first = [steps.step(0).threads, steps.step(0).tasks];
        }
        Ok(())
    }
}

#[test]
fn generation_is_cut_evenly_for_the_usual_numbers_of_threads() {
    for (keys, threads) in [16 << 10, 128 << 10].into_iter().flat_map(|keys| [12, 16, 24, 48].map(|n| (keys, n))) {
        for (heads, cached) in [(32, 4), (64, 8), (16, 2), (20, 1), (4, 1)] {
            // No task runs, so every key can be the same row.
            let mut cache = noise(1, &[64]);
            cache = cache.view(0, F32, [64, keys, cached, 1], [4, 0, 0, 0]).unwrap();
            let sources = [noise(2, &[64, 1, heads]), cache, cache];
            let (mut engine, crowd) = (Engine::new(tiers()[0]), Crowd(threads, Mutex::default()));
            engine.load(&[node("FLASH_ATTN_EXT", &[], noise(0, &[64, heads]), &sources)]).unwrap();
            engine.run_on(&crowd, &NoHost).unwrap();
            let [used, tasks] = *crowd.1.lock().unwrap();
            assert!(used == threads && tasks.is_multiple_of(threads), "{tasks} tasks for {threads} threads");
        }
    }
}
