//! States that go through their tokens in bands, with their rows shared among threads.

use crate::harness::{check, inputs};
use ggml_fat_reference::DType::F32;
use ggml_fat_reference::{Case, Operand, Profile, builtin_cases};

#[test]
fn every_recurrence_matches_the_oracle_with_any_threads() {
    let is_banded = |case: &Case| {
        ["GATED_DELTA_NET", "SSM_SCAN", "RWKV_WKV7"].contains(&&*case.op)
            && case.src[2].is_some_and(|x| x.elements() > 17)
    };
    let cases: Vec<Case> = builtin_cases(Profile::Full).into_iter().filter(is_banded).collect();
    assert!(cases.len() > 50);
    for case in cases.iter().step_by(3) {
        check(case, &inputs(case), 1e-10);
    }
}

/// A decay that a head shares is kept beside the state, and must not run out of range there.
#[test]
fn a_state_may_be_forgotten_at_once_or_grow() {
    let (size, tokens) = (64, 70);
    let each = |len| Some(Operand::contiguous(F32, [len, 1, tokens, 1]));
    let mut case = Case::new("GATED_DELTA_NET", Operand::contiguous(F32, [size, tokens + size, 1, 1]));
    case.params[0] = 1;
    case.src[..5].copy_from_slice(&[size, size, size, 1, 1].map(each));
    case.src[5] = Some(Operand::contiguous(F32, [size, size, 1, 1]));
    for gates in [[-5.0; 4], [0.0, -200.0, -0.1, -16.0], [-0.1, f32::NEG_INFINITY, 0.0, 0.0], [0.7; 4]] {
        let mut inputs = inputs(&case);
        F32.quantize(&gates.repeat(tokens)[..tokens], &mut inputs[3]);
        check(&case, &inputs, 1e-10);
    }
}
