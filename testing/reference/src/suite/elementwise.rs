//! Cases of the operators that work on one element at a time.

use super::Suite;
use super::build::{Draft, floats, halves, ints, op, tensor, whole_blocks, writable_types};
use crate::DType::{BF16, F16, F32};
use crate::Operand;

/// Rows with a tail at every vector width; rows shorter than any vector; one long row; enough work for many threads.
pub const SHAPES: [[usize; 4]; 4] = [[87, 3, 2, 2], [3, 5, 7, 2], [4099, 1, 1, 1], [256, 67, 3, 1]];

pub fn add(suite: &mut Suite) {
    unary(suite);
    gated(suite);
    binary(suite);
    patches(suite);
    training(suite);
}

fn unary(suite: &mut Suite) {
    let plain = "ABS SGN NEG STEP RELU FLOOR CEIL ROUND TRUNC TANH ELU SIGMOID GELU GELU_ERF GELU_QUICK SILU HARDSWISH \
                 HARDSIGMOID EXP EXPM1 SOFTPLUS SQR SQRT LOG SIN COS";
    for name in plain.split(' ') {
        one_source(suite, |a| op(name, [a]));
        suite.add(op(name, [floats(SHAPES[0]).gapped()]));
        suite.add(op(name, [halves(SHAPES[0]).permuted()]));
        suite.add(op(name, [tensor(BF16, SHAPES[0])]));
    }
    one_source(suite, |a| op("XIELU", [a]).floats(1, [1.7, 0.8, 0.5, -1e-6]));
    one_source(suite, |a| op("LEAKY_RELU", [a]).floats(0, [0.1]));
    one_source(suite, |a| op("CLAMP", [a]).floats(0, [-1.5, 3.25]));
    suite.add(op("CLAMP", [floats(SHAPES[0])]).floats(0, [0.0, f32::INFINITY]));
    for ne in SHAPES {
        suite.add(op("SCALE", [floats(ne)]).floats(0, [2.5, -1.0]));
        suite.add(op("SCALE", [floats(ne)]).floats(0, [0.125, 0.0]).in_place().extreme());
    }
}

fn one_source(suite: &mut Suite, draft: impl Fn(Operand) -> Draft) {
    suite.add(draft(floats(SHAPES[0])).extreme());
    for ne in SHAPES {
        suite.add(draft(floats(ne)));
    }
    suite.add(draft(floats([1031, 4])).extreme());
    suite.add(draft(floats(SHAPES[0])).in_place());
    suite.add(draft(halves(SHAPES[0])));
    suite.add(draft(halves([1031, 4])).extreme());
}

fn gated(suite: &mut Suite) {
    for name in ["REGLU", "GEGLU", "GEGLU_ERF", "GEGLU_QUICK", "SWIGLU", "SWIGLU_OAI", "SWIGLU_CLAMP"] {
        let settings = match name {
            "SWIGLU_OAI" => [1.702, 3.0],
            "SWIGLU_CLAMP" => [0.0, 3.0],
            _ => [0.0; 2],
        };
        let split = |a: Operand, b: Operand| op(name, [a, b]).floats(2, settings);
        let joined = |a: Operand, swapped: i32| op(name, [a]).ints(1, [swapped]).floats(2, settings);
        suite.add(split(floats(SHAPES[0]), floats(SHAPES[0])).extreme());
        for ne @ [n, ne1, ne2, ne3] in SHAPES {
            suite.add(split(floats(ne), floats(ne)));
            suite.add(joined(floats([2 * n, ne1, ne2, ne3]), 0));
        }
        for dtype in [F32, F16].into_iter().filter(|&dtype| dtype == F32 || name != "SWIGLU_OAI") {
            let a = tensor(dtype, SHAPES[0]);
            suite.add(split(a.padded(), a));
            suite.add(joined(tensor(dtype, [174, 3, 2, 2]).padded(), 1));
        }
    }
}

fn binary(suite: &mut Suite) {
    let ne = [86, 4, 6, 2];
    let repeated = [[86, 1, 1, 1], [1, 4, 6, 2], [43, 2, 3, 1], [86, 4, 1, 2], [1, 1, 6, 1], [1; 4], [2, 1, 1, 2]];
    for name in ["ADD", "SUB", "MUL", "DIV"] {
        for ne in SHAPES {
            suite.add(op(name, [floats(ne), floats(ne)]));
        }
        for small in repeated {
            suite.add_small_if(small == [1, 4, 6, 2], op(name, [floats(ne), floats(small)]));
            suite.add(op(name, [halves(ne), halves(small)]));
            suite.add(op(name, [floats(ne), floats(small)]).in_place());
        }
        for (a, b) in [(F16, F16), (F16, F32), (BF16, BF16), (BF16, F32)] {
            suite.add(op(name, [tensor(a, ne), tensor(b, ne)]));
        }
        let a = floats(ne);
        suite.add(op(name, [halves(ne), a]).result_type(F32));
        suite.add(op(name, [a, a]).extreme());
        suite.add(op(name, [a.gapped(), a.permuted()]));
        suite.add(op(name, [a.permuted(), a.transposed()]));
        suite.add(op(name, [a.gapped(), floats([86])]).in_place());
    }
    for dtype in writable_types() {
        let ne = [whole_blocks(dtype, 512), 5, 2];
        suite.add(op("ADD", [tensor(dtype, ne), floats(ne)]));
    }
    for (a, b) in [(F32, F32), (F16, F32), (F16, F16), (BF16, F32)] {
        suite.add(op("ADD1", [tensor(a, SHAPES[0]), tensor(b, [1])]));
    }
    for (n, used, tokens) in [(87, 2, 5), (256, 4, 67), (3, 1, 1)] {
        let draft = op("ADD_ID", [floats([n, used, tokens]), floats([n, 8]), ints([used, tokens]).padded()]);
        suite.add(draft.clone());
        suite.add(draft.extreme());
    }
}

fn patches(suite: &mut Suite) {
    let whole = floats([37, 6, 5, 2]);
    let [_, nb1, nb2, nb3] = whole.nb;
    for (name, in_place) in [("ACC", 0), ("ACC", 1), ("SET", 0), ("SET", 1)] {
        let patch = |part, offset| op(name, [whole, part]).counts(0, [nb1, nb2, nb3, offset, in_place]);
        suite.add(patch(floats([33, 4, 3, 2]), 8 + nb1 + nb2));
        suite.add(patch(floats([37, 6, 2]).gapped(), nb3));
        suite.add(patch(floats([5]), whole.bytes() - 20));
        suite.add(op(name, [whole, floats([20, 3])]).counts(0, [2 * nb1, nb2, nb3, 0, in_place]));
    }
    suite.add(op("SET", [ints([37, 6, 5, 2]), ints([33, 4, 3, 2])]).counts(0, [nb1, nb2, nb3, 4, 0]));
}

fn training(suite: &mut Suite) {
    for a in SHAPES.map(floats) {
        for draft in [
            op("SILU_BACK", [a, a]),
            op("SIGMOID_BACK", [a, a]),
            op("CROSS_ENTROPY_LOSS", [a, a]),
            op("CROSS_ENTROPY_LOSS_BACK", [floats([1]), a, a]),
        ] {
            suite.add(draft.clone());
            suite.add(draft.extreme());
        }
        suite.add(op("OPT_STEP_SGD", [a, a, floats([2])]));
        suite.add(op("OPT_STEP_ADAMW", [a, a, a, a, floats([7])]));
    }
    suite.add(op("SILU_BACK", [halves(SHAPES[0]); 2]));
}
