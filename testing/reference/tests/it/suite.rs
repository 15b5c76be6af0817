//! The built-in cases and their inputs.

use crate::values;
use ggml_fat_reference::{Case, DType, Expected, Profile, builtin_cases, operators};
use std::collections::{BTreeSet, HashSet};

#[test]
fn every_case_is_valid_and_has_its_own_description() {
    let (mut seen, mut faults) = (HashSet::new(), Vec::new());
    for case in builtin_cases(Profile::Full) {
        let text = format!("{}({})", case.op, case.describe());
        faults.extend(case.validate().err().map(|invalid| format!("{text}: {invalid}")));
        faults.extend(seen.replace(text).map(|text| format!("two cases are {text}")));
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn both_profiles_have_every_operator_and_weight_type() {
    for cases in [Profile::Full, Profile::Small].map(builtin_cases) {
        assert_eq!(cases.iter().map(|case| case.op.as_str()).collect::<BTreeSet<_>>(), operators().collect());
        let weights: HashSet<_> =
            cases.iter().filter(|case| case.op == "MUL_MAT").map(|case| case.src[0].unwrap().dtype).collect();
        let missing: Vec<_> = DType::ALL.iter().filter(|dtype| !weights.contains(dtype)).map(|t| t.name()).collect();
        assert_eq!(missing, ["q8_1", "q8_K", "i8", "i16", "i32", "i64", "f64"]);
    }
}

#[test]
fn the_small_profile_is_a_cheap_part_of_the_full_one() {
    let (full, small) = (builtin_cases(Profile::Full), builtin_cases(Profile::Small));
    assert!(small.iter().all(|case| full.contains(case)));
    let flops: u64 = small.iter().map(|case| case.work().flops).sum();
    let bytes: u64 = small.iter().map(|case| case.work().bytes).sum();
    assert!(flops < 40_000_000 && bytes < 8_000_000, "{flops} flops, {bytes} bytes");
}

#[test]
fn no_case_passes_with_its_result_unwritten_or_zero() {
    for case in builtin_cases(Profile::Small) {
        let expected = case.expect(&case.inputs(1));
        for byte in [0xff, 0] {
            assert!(case.compare(&expected, &vec![byte; case.dst.bytes()]).is_err(), "{case:?}");
        }
        assert_eq!(Expected::from_bytes(&expected.to_bytes()).unwrap().to_bytes(), expected.to_bytes());
    }
}

#[test]
fn inputs_depend_on_the_seed_but_not_the_name() {
    let mut case = Case::mul_mat(DType::Q4_K, 3, 2, 256);
    let inputs = case.inputs(1);
    case.name = "ffn_out-3".to_owned();
    assert_eq!(case.inputs(1), inputs);
    assert!(case.inputs(2).iter().zip(&inputs).take(2).all(|(other, first)| other != first));
}

#[test]
fn random_blocks_are_centred_and_of_unit_size() {
    for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_quantized()) {
        let weights = values(dtype, &Case::mul_mat(dtype, 64, 1, 512).inputs(1)[0]);
        let mean = weights.iter().sum::<f32>() / weights.len() as f32;
        let rms = (weights.iter().map(|x| x * x).sum::<f32>() / weights.len() as f32).sqrt();
        assert!((0.1..1.0).contains(&rms) && mean.abs() < 0.2 * rms, "{dtype}: mean {mean}, rms {rms}");
    }
}
