//! Refusing impossible cases.

use crate::{case, floats};
use ggml_fat_reference::{Case, DType, Operand, Profile, builtin_cases};

#[test]
fn the_cause_is_named() {
    let refusal = |change: fn(&mut Case)| {
        let mut case = Case::mul_mat(DType::Q4_0, 3, 2, 64);
        change(&mut case);
        let invalid = case.validate().unwrap_err();
        assert!(!invalid.is_unknown_operator());
        invalid.to_string()
    };
    for (message, cause) in [
        (refusal(|c| c.src[1] = Some(floats([32, 2, 1, 1]))), "have 64 elements, but those of source 1 have 32"),
        (refusal(|c| c.src[0].as_mut().unwrap().ne[0] = 40), "rows of 40, but q4_0 comes in blocks of 32"),
        (refusal(|c| c.src[1].as_mut().unwrap().nb[1] = 257), "f32 needs multiples of 4 bytes"),
        (refusal(|c| c.src[1] = None), "source 1 (b) is missing"),
        (refusal(|c| c.src[5] = c.src[1]), "takes no source 5"),
        (refusal(|c| c.params[9] = 1), "takes no parameter 9"),
        (refusal(|c| c.dst = floats([2, 3, 1, 1])), "shape [2, 3, 1, 1], but the sources give [3, 2, 1, 1]"),
        (refusal(|c| c.dst.nb[1] = 8), "overlap"),
        (refusal(|c| c.dst = floats([usize::MAX; 4])), "too large"),
        (refusal(|c| c.in_place = true), "overwrites source 0"),
    ] {
        assert!(message.starts_with("MUL_MAT: ") && message.contains(cause), "{message}");
    }
    assert!(case("FOLD", floats([1; 4]), &[]).validate().unwrap_err().is_unknown_operator());
}

/// Each way to change one number of a case.
fn neighbours(case: &Case) -> Vec<Case> {
    let mut all = Vec::new();
    let mut add = |change: &dyn Fn(&mut Case)| {
        all.push(case.clone());
        change(all.last_mut().unwrap());
    };
    let resized = |operand: Operand, axis: usize, way: usize| {
        let mut ne = operand.ne;
        ne[axis] = [0, 1, ne[axis] + 1, i32::MAX as usize][way];
        Operand::contiguous(operand.dtype, ne)
    };
    for (axis, way) in (0..16).map(|n| (n % 4, n / 4)) {
        add(&|case| case.dst = resized(case.dst, axis, way));
        for source in (0..10).filter(|&source| case.src[source].is_some()) {
            add(&|case| case.src[source] = case.src[source].map(|operand| resized(operand, axis, way)));
        }
    }
    (0..10).filter(|&source| case.src[source].is_some()).for_each(|source| add(&|case| case.src[source] = None));
    for (param, value) in (0..16).flat_map(|param| [0, 1, -1, i32::MAX].map(|value| (param, value))) {
        add(&|case| case.params[param] = value);
    }
    all.retain(|neighbour| neighbour != case);
    all
}

#[test]
fn a_slightly_wrong_case_is_refused_or_computed_but_never_panics() {
    let mut cases = builtin_cases(Profile::Small);
    cases.dedup_by(|a, b| a.op == b.op);
    let (mut refused, mut computed) = (0, 0);
    for case in cases.iter().flat_map(neighbours) {
        assert!(!case.describe().is_empty());
        if case.validate().is_err() {
            refused += 1;
        } else if case.work().bytes < 1 << 20 && case.memory() < 1 << 24 {
            assert!(case.expect(&case.inputs(1)).len() <= case.dst.elements(), "{case:?}");
            computed += 1;
        }
    }
    assert!(refused > 5000 && computed > 500, "{refused} refused, {computed} computed");
}
