//! What passes a comparison and what does not.

use crate::{bytes, case, floats, values};
use ggml_fat_reference::{Case, DType, Expected, Operand};

/// The message for `got`, when `wanted` is right.
fn verdict(case: &Case, wanted: &[f32], got: &[f32]) -> Result<f64, String> {
    let expected = Expected::from_result(case, &bytes(case.dst.dtype, wanted));
    case.compare(&expected, &bytes(case.dst.dtype, got)).map_err(|mismatch| mismatch.to_string())
}

fn unary(op: &str, len: usize) -> Case {
    case(op, floats([len, 1, 1, 1]), &[floats([len, 1, 1, 1])])
}

#[test]
fn the_error_is_the_normalised_mean_square() {
    let product = Case::mul_mat(DType::Q4_0, 2, 1, 32);
    assert!((verdict(&product, &[3.0, 4.0], &[3.0, 4.1]).unwrap() - 4e-4).abs() < 1e-8);
    let message = verdict(&product, &[3.0, 4.0], &[3.0, 4.125]).unwrap_err();
    assert_eq!(message, "NMSE = 6.250e-4 > 5.0e-4; element [1, 0, 0, 0] is 4.125, not 4.0");
}

#[test]
fn a_products_limit_follows_its_weights_and_its_depth() {
    // The product of the case's weights with its activations rounded to a type.
    let passes = |weights: DType, rounded_to: DType| {
        let case = Case::mul_mat(weights, 16, 8, 256);
        let inputs = case.inputs(1);
        let (a, b) = (values(weights, &inputs[0]), values(DType::F32, &inputs[1]));
        let b = values(rounded_to, &bytes(rounded_to, &b));
        let dot = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum();
        let result: Vec<f32> = b.chunks(256).flat_map(|b| a.chunks(256).map(|a| dot(a, b))).collect();
        case.compare(&case.expect(&inputs), &bytes(DType::F32, &result)).is_ok()
    };
    let roundings = [DType::F32, DType::F16, DType::Q8_0, DType::Q4_0];
    assert_eq!(roundings.map(|to| passes(DType::F32, to)), [true, false, false, false]);
    assert_eq!(roundings.map(|to| passes(DType::F16, to)), [true, true, false, false]);
    assert_eq!(roundings.map(|to| passes(DType::Q4_K, to)), [true, true, true, false]);
    let [shallow, deep] = [64, 4096].map(|depth| Case::mul_mat(DType::F32, 16, 8, depth).threshold());
    assert!(shallow * 32.0 < deep && deep < 1e-10);
}

/// Attention of four heads over 4096 keys, its inputs, and whether a result passes.
fn long_attention(cache: DType) -> (Case, Vec<Vec<u8>>, impl Fn(&[f32]) -> bool) {
    let (rows, mask) = (Operand::contiguous(cache, [64, 4096, 1, 1]), Operand::contiguous(DType::F16, [4096, 1, 1, 1]));
    let mut case = case("FLASH_ATTN_EXT", floats([64, 4, 1, 1]), &[floats([64, 1, 4, 1]), rows, rows, mask]);
    case.params[0] = 0.125_f32.to_bits() as i32;
    let inputs = case.inputs(1);
    let (judge, expected) = (case.clone(), case.expect(&inputs));
    (case, inputs, move |result: &[f32]| judge.compare(&expected, &bytes(DType::F32, result)).is_ok())
}

fn attend(q: &[f32], k: &[f32], v: &[f32], mask: &[f32]) -> Vec<f32> {
    let head = |q: &[f32]| {
        let (mut out, mut total) = ([0.0; 64], 0.0);
        for ((k, v), mask) in k.chunks(64).zip(v.chunks(64)).zip(mask) {
            let weight = (q.iter().zip(k).map(|(q, k)| q * k).sum::<f32>() / 8.0 + mask).exp();
            out.iter_mut().zip(v).for_each(|(out, v)| *out += weight * v);
            total += weight;
        }
        out.map(|out| out / total)
    };
    q.chunks(64).flat_map(head).collect()
}

#[test]
fn attention_may_round_its_queries_but_not_drop_one_key_of_4096() {
    use DType::{BF16, F16, F32, Q4_0, Q8_0};
    for (cache, rounded_to) in [(F32, F32), (F16, F16), (BF16, BF16), (Q8_0, Q8_0), (Q4_0, Q8_0)] {
        let (case, inputs, passes) = long_attention(cache);
        let [q, k, v, mask] = [0, 1, 2, 3].map(|source| values(case.src[source].unwrap().dtype, &inputs[source]));
        assert!(passes(&attend(&values(rounded_to, &bytes(rounded_to, &q)), &k, &v, &mask)), "{cache}");
        let shown = || (0..4096).filter(|&key| mask[key].is_finite());
        let lightest = shown().min_by(|&a, &b| mask[a].total_cmp(&mask[b]));
        for key in shown().step_by(1000).chain(lightest).chain([4095]) {
            let mut fewer = mask.clone();
            fewer[key] = f32::NEG_INFINITY;
            assert!(!passes(&attend(&q, &k, &v, &fewer)), "{cache}, without key {key}");
        }
    }
}

#[test]
fn what_is_not_finite_passes_only_where_it_is_expected() {
    let (log, odd) = (unary("LOG", 2), [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, f32::MAX]);
    for (i, &wanted) in odd.iter().enumerate() {
        for (j, &got) in odd.iter().enumerate() {
            assert_eq!(verdict(&log, &[1.0, wanted], &[1.0, got]).is_ok(), i == j, "{got} for {wanted}");
        }
    }
    assert!(verdict(&log, &[1.0, f32::INFINITY], &[2.0, f32::INFINITY]).is_err());
    assert!(verdict(&log, &[0.0, 0.0], &[0.0, 1e-20]).is_err());
}

#[test]
fn one_bad_element_cannot_hide() {
    let wanted = vec![1.0; 10_000];
    let mut got = wanted.clone();
    got[4321] = 0.5;
    let message = verdict(&Case::mul_mat(DType::Q4_0, 100, 100, 32), &wanted, &got).unwrap_err();
    assert!(message.starts_with("element [21, 43, 0, 0] is 0.5"), "{message}");
    assert!(verdict(&unary("EXP", 2), &[1e30, 1.0], &[1e30, 2.0]).is_err());
}

#[test]
fn top_k_may_come_in_any_order_but_a_sort_may_not() {
    let indices = Operand::contiguous(DType::I32, [2, 2, 1, 1]);
    let [top, sort] = ["TOP_K", "ARGSORT"].map(|op| case(op, indices, &[floats([2, 2, 1, 1])]));
    assert!(verdict(&top, &[0.0, 1.0, 0.0, 1.0], &[1.0, 0.0, 0.0, 1.0]).is_ok());
    assert!(verdict(&top, &[0.0, 1.0, 0.0, 1.0], &[0.0, 0.0, 1.0, 1.0]).is_err());
    assert!(verdict(&sort, &[0.0, 1.0, 0.0, 1.0], &[1.0, 0.0, 0.0, 1.0]).is_err());
}

#[test]
fn a_near_tie_may_round_either_way_unless_the_operator_is_a_copy() {
    let (half, single) = (Operand::contiguous(DType::F16, [1; 4]), floats([1; 4]));
    let passes = |case: &Case, inputs: &[f32], got: f32| {
        let inputs: Vec<_> = inputs.iter().map(|&input| bytes(DType::F32, &[input])).collect();
        case.compare(&case.expect(&inputs), &bytes(DType::F16, &[got])).is_ok()
    };
    let (add, copy) = (case("ADD", half, &[single, single]), case("CPY", half, &[single]));
    assert!(passes(&add, &[2049.0, 0.0005], 2048.0) && passes(&add, &[2049.0, 0.0005], 2050.0));
    assert!(!passes(&add, &[2049.0, 0.5], 2048.0));
    assert!(passes(&copy, &[2049.0], 2048.0) && !passes(&copy, &[2049.0], 2050.0));
}

#[test]
fn a_sample_reaches_the_corners_and_the_rest_must_be_written() {
    let (m, n) = (1500, 800);
    let product = Case::mul_mat(DType::F32, m, n, 2);
    let inputs = product.inputs(1);
    let expected = product.expect(&inputs);
    assert!((10_000..m * n).contains(&expected.len()));

    let [a, b] = [0, 1].map(|source| values(DType::F32, &inputs[source]));
    let right: Vec<f32> = b.chunks(2).flat_map(|b| a.chunks(2).map(|a| a[0] * b[0] + a[1] * b[1])).collect();
    let passes = |result: &[f32]| product.compare(&expected, &bytes(DType::F32, result)).is_ok();
    assert!(passes(&right));
    for (place, wrong) in [(0, 9.0), (m - 1, 9.0), (m * n - m, 9.0), (m * n - 1, 9.0), (m + 7, f32::NAN)] {
        let mut result = right.clone();
        result[place] = wrong;
        assert!(!passes(&result), "element {place}");
    }
}

#[test]
fn damaged_or_foreign_expected_values_are_refused() {
    let (three, four) = (unary("NEG", 3), unary("NEG", 4));
    let expected = three.expect(&three.inputs(1));
    let stored = expected.to_bytes();
    assert_eq!(Expected::from_bytes(&stored).as_ref(), Some(&expected));
    assert!((0..stored.len()).all(|len| Expected::from_bytes(&stored[..len]).is_none()));
    assert_eq!(Expected::from_bytes(&[&stored[..], &[0]].concat()), None);
    assert!(four.compare(&expected, &[0; 16]).unwrap_err().to_string().contains("another case"));
}
