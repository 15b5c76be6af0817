//! Cases of the operators that work on a row at a time.

use super::Suite;
use super::build::{Draft, floats, halves, ints, op, tensor};
use super::elementwise::SHAPES;
use crate::DType::{BF16, F16, F32, I32, I64};
use crate::Operand;

pub fn add(suite: &mut Suite) {
    norms(suite);
    soft_max(suite);
    rope(suite);
    sums(suite);
    rankings(suite);
}

fn norms(suite: &mut Suite) {
    for name in ["NORM", "RMS_NORM", "L2_NORM"] {
        let norm = |a, eps| op(name, [a]).floats(0, [eps]);
        for ne in SHAPES {
            suite.add(norm(floats(ne), 1e-6));
            suite.add(norm(floats(ne).gapped(), 0.1));
        }
        suite.add(norm(floats(SHAPES[0]).permuted(), 0.0));
        suite.add(norm(floats(SHAPES[0]), 1e-5).in_place());
        suite.add(norm(floats([1031, 8]), 1e-5).extreme());
    }
    for ne in SHAPES {
        suite.add(op("RMS_NORM_BACK", [floats(ne); 2]).floats(0, [1e-3]));
    }
    for (ne, groups) in
        [([9, 7, 8, 2], 4), ([16, 16, 64, 1], 32), ([5, 3, 10, 2], 4), ([3, 3, 5, 1], 4), ([67, 65, 2, 1], 1)]
    {
        let draft = op("GROUP_NORM", [floats(ne)]).ints(0, [groups]).floats(1, [1e-6]);
        suite.add(draft.clone());
        suite.add(draft.clone().in_place().extreme());
        suite.add(draft.with(0, floats(ne).gapped()));
    }
}

fn soft_max(suite: &mut Suite) {
    for ne @ [keys, queries, heads, streams] in [[87, 5, 6, 2], [3, 3, 1, 1], [4099, 1, 3, 1], [400, 70, 2, 1]] {
        let plain = op("SOFT_MAX", [floats(ne)]).floats(0, [0.7]);
        suite.add(plain.clone());
        suite.add(plain.clone().in_place().extreme());
        for dtype in [F16, F32] {
            let masked = plain.clone().with(1, tensor(dtype, [keys, queries + 3]));
            suite.add(masked.clone());
            suite.add(masked.clone().extreme());
            suite.add_small_if(keys == 87, masked.floats(1, [8.0]).with(2, floats([heads])));
            suite.add(plain.clone().with(1, tensor(dtype, [keys, queries, heads.min(3), streams])));
        }
        suite.add(plain.with(2, floats([heads])));
        suite.add(op("SOFT_MAX_BACK", [floats(ne); 2]).floats(0, [0.7]));
    }
}

/// `mode`, `n_dims` and the sections of each kind of rotation, for rows of 80.
const ROTATIONS: [(i32, i32, [i32; 4]); 10] = [
    (0, 80, [0; 4]),
    (2, 80, [0; 4]),
    (8, 80, [10, 15, 15, 0]),
    (24, 40, [20, 20, 0, 0]),
    (40, 80, [16, 12, 12, 0]),
    (0, 22, [0; 4]),
    (2, 22, [0; 4]),
    (8, 60, [4, 5, 3, 2]),
    (24, 40, [7, 5, 4, 3]),
    (40, 60, [11, 5, 3, 4]),
];

fn rotation(name: &str, a: Operand, (mode, dims, sections): (i32, i32, [i32; 4])) -> Draft {
    let positions = ints([a.ne[2] * if mode & 8 == 0 { 1 } else { 4 }]);
    let draft = op(name, [a, positions]).ints(1, [dims, mode, 0, 4096]).ints(11, sections);
    draft.floats(5, [10000.0, 1.0, 0.0, 1.0, 32.0, 1.0])
}

fn rope(suite: &mut Suite) {
    for name in ["ROPE", "ROPE_BACK"] {
        for (n, kind @ (mode, dims, _)) in ROTATIONS.into_iter().enumerate() {
            let a = floats([80, 3, 5, 2]);
            let yarn = rotation(name, a, kind).floats(6, [0.25, 0.75, 1.2]).with(2, floats([40]));
            suite.add_small_if(n < 2, rotation(name, a, kind));
            suite.add(rotation(name, halves(a.ne), kind).extreme());
            suite.add(rotation(name, a.gapped(), kind).floats(6, [0.5]));
            suite.add(rotation(name, a.gapped(), kind).in_place());
            suite.add(yarn.clone());
            suite.add(yarn.ints(3, [1]));
            if dims < 80 && mode != 24 {
                suite.add(rotation(name, a, kind).ints(15, [14]));
            }
        }
        for mode in [0, 2] {
            suite.add(rotation(name, floats([128, 8, 67]), (mode, 128, [0; 4])).floats(5, [1e6]));
            suite.add(rotation(name, floats([64, 9, 1]), (mode, 64, [0; 4])));
            suite.add(rotation(name, floats([4, 2, 300]), (mode, 2, [0; 4])).extreme());
        }
    }
    for (a, pairs) in [(floats([128, 6, 67]), 64), (floats([38, 3, 5, 2]).gapped(), 7)] {
        for interleaved in [0, 1] {
            suite.add(op("ROPE_APPLY", [a, floats([2, 2, pairs, a.ne[2]])]).ints(0, [interleaved]));
        }
    }
    for (steps, dim) in [(3, 37), (1, 320), (20, 256)] {
        suite.add(op("TIMESTEP_EMBEDDING", [floats([steps])]).ints(0, [dim, 10000]));
    }
}

fn sums(suite: &mut Suite) {
    for a in SHAPES.map(floats) {
        for name in ["SUM", "SUM_ROWS", "MEAN", "CUMSUM"] {
            suite.add(op(name, [a]));
            suite.add(op(name, [a.gapped()]));
            suite.add(op(name, [a.permuted()]));
        }
        suite.add(op("COUNT_EQUAL", [ints([a.ne[0], a.ne[1]]); 2]).result_type(I64));
    }
    for dtype in [F16, BF16] {
        suite.add(op("SUM", [tensor(dtype, SHAPES[0])]));
    }
}

fn rankings(suite: &mut Suite) {
    for ne @ [n, rows, ..] in SHAPES.into_iter().chain([[1, 2, 1, 1], [50_000, 2, 1, 1]]) {
        suite.add(op("ARGMAX", [floats([n, rows])]).result_type(I32));
        for order in [0, 1] {
            suite.add(op("ARGSORT", [floats(ne)]).ints(0, [order]).result_type(I32));
        }
        for k in [8, 1, 100].map(|k| n.min(k)) {
            suite.add(op("TOP_K", [floats(ne)]).result(ints([k, rows, ne[2], ne[3]])));
        }
    }
}
