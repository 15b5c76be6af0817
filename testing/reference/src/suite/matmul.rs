//! Cases of the matrix products.

use super::Suite;
use super::build::{Draft, floats, ints, op, tensor, weight_types, whole_blocks};
use crate::DType::{self, BF16, F16, F32, I8, IQ4_XS, MXFP4, Q4_0, Q4_1, Q4_K, Q6_K, Q8_0};
use crate::Operand;

/// One column, the few that share a pass over the weights, and enough for whole and partial tiles.
const COLUMNS: [usize; 7] = [1, 2, 3, 5, 8, 17, 100];
/// A type of each kind of kernel, for the cases that are about layout.
const KINDS: [DType; 10] = [F32, F16, BF16, Q8_0, Q4_0, Q4_1, Q4_K, Q6_K, IQ4_XS, MXFP4];

pub fn add(suite: &mut Suite) {
    every_type(suite);
    layouts(suite);
    experts(suite);
    bytes(suite);
    others(suite);
}

/// An odd number of blocks, so no multiple of 256 unless a block is that long. For plain types, an odd length.
fn odd_depth(dtype: DType, at_least: usize) -> usize {
    (at_least.div_ceil(dtype.block_len()) | 1) * dtype.block_len()
}

fn product(a: Operand, b: Operand) -> Draft {
    op("MUL_MAT", [a, b]).result_type(F32)
}

fn every_type(suite: &mut Suite) {
    for dtype in weight_types() {
        let sized = |m, n, k| product(tensor(dtype, [k, m]), floats([k, n]));
        let (shallow, deep) = (odd_depth(dtype, 280), odd_depth(dtype, 4200));
        for n in COLUMNS {
            suite.add(sized(37, n, shallow));
            suite.add(sized(67, n, deep));
            suite.add(sized(64, n, 512));
            suite.add(sized(45, n, shallow).extreme());
        }
        // 35 columns take a tile of every width.
        for n in [1, 2, 3, 35] {
            suite.add_small(sized(35, n, odd_depth(dtype, 150)).extreme());
        }
        suite.add_small(sized(19, 1, odd_depth(dtype, 600)));
        suite.add(sized(1031, 1, shallow));
        // The activations may not be rounded.
        for n in [2, 30] {
            suite.add_small_if(dtype == Q4_0, sized(19, n, shallow).ints(3, [10]));
        }
        suite.add(sized(261, 270, odd_depth(dtype, 90)));
        suite.add(sized(1, 40, shallow));
        suite.add(sized(23, 9, dtype.block_len()));
    }
    for (dtype, k) in [F32, F16, BF16].into_iter().flat_map(|dtype| [2, 7, 16, 31, 64].map(|k| (dtype, k))) {
        for n in [1, 6, 50] {
            suite.add(product(tensor(dtype, [k, 53]), floats([k, n])));
        }
    }
}

fn layouts(suite: &mut Suite) {
    for (dtype, n) in KINDS.into_iter().flat_map(|dtype| [1, 4, 33].map(|n| (dtype, n))) {
        let k = whole_blocks(dtype, 72);
        let (a, b) = (tensor(dtype, [k, 21, 3, 2]), floats([k, n, 3, 2]));
        suite.add(product(a, b));
        suite.add(product(a.gapped(), b.gapped()));
        suite.add(product(a.permuted(), b.permuted()));
        suite.add(product(a.stored_as([0, 1, 3, 2]), b.stored_as([0, 3, 2, 1])));
        suite.add(product(a, floats([k, n, 6, 4])));
        suite.add(product(a.permuted(), floats([k, n, 12, 2]).permuted()));
        suite.add(product(tensor(dtype, [k, 21]), b));
        suite.add(product(tensor(dtype, [k, 21]), b.gapped()).ints(0, [10]));
    }
    for n in COLUMNS {
        // Convolutions multiply two unfolded halves.
        for dtype in [F16, BF16] {
            suite.add_small_if(n == 1 || n == 17, product(tensor(dtype, [75, 37]), tensor(dtype, [75, n])));
            suite.add(product(tensor(dtype, [1152, 130, 2]), tensor(dtype, [1152, n, 2]).gapped()));
        }
        suite.add(product(tensor(Q4_0, [288, 37]), tensor(Q8_0, [288, n])));
        for side in [8, 16, 128] {
            suite.add(product(floats([side, side]), floats([side, n, 2])).ints(1, [1]));
        }
        // Single rows: the gate of a shared expert, and a depthwise convolution.
        suite.add(product(floats([300, 1, 2]), floats([300, n, 4]).gapped()));
        suite.add(product(tensor(F16, [9, 1, 3]), tensor(F16, [9, 30 * n, 3])));
    }
    // More activations than a backend would encode at once.
    for dtype in [F16, Q8_0, Q4_K] {
        suite.add(product(tensor(dtype, [odd_depth(dtype, 4200), 21]), floats([odd_depth(dtype, 4200), 1100])));
    }
    suite.add(product(floats([64, 8]), floats([64, 0])));
}

fn experts(suite: &mut Suite) {
    for dtype in weight_types() {
        // The ids are the front of each row of a ranking of all the experts.
        let routed = |[m, n, k]: [usize; 3], experts: usize, used: usize, inputs: usize| {
            let ids = Operand { ne: [used, n, 1, 1], ..ints([experts, n]) };
            op("MUL_MAT_ID", [tensor(dtype, [k, m, experts]), floats([k, inputs, n]), ids]).result_type(F32)
        };
        let (shallow, deep) = (odd_depth(dtype, 280), odd_depth(dtype, 4200));
        for n in COLUMNS {
            suite.add(routed([37, n, shallow], 4, 2, if n % 2 == 0 { 2 } else { 1 }));
        }
        suite.add(routed([19, 1, deep], 4, 3, 3));
        suite.add(routed([19, 17, deep], 2, 2, 1));
        suite.add(routed([64, 40, 256], 32, 4, 4));
        suite.add(routed([37, 1, shallow], 3, 3, 1).extreme());
        suite.add(routed([37, 33, shallow], 3, 2, 2).extreme());
        suite.add_small_if([F16, Q8_0, Q4_K].contains(&dtype), routed([19, 13, odd_depth(dtype, 90)], 3, 2, 1));
    }
}

fn bytes(suite: &mut Suite) {
    for (group, k, n) in [(4, 20, 7), (1, 37, 1), (16, 48, 33), (64, 320, 4), (256, 512, 9), (256, 11008, 25)] {
        let (weights, x) = (tensor(I8, [k, 37]), floats([k, n, 2]));
        let pack = op("QUANTIZE_I8_CONVROT", [x]).ints(0, [group]).result_type(I8);
        let (packed, result) = (pack.clone().finish().dst, floats([37, n, 2]));
        suite.add(pack);
        suite.add(op("MUL_MAT_I8", [weights, x, floats([37])]).ints(2, [group]).result(result));
        suite.add(op("MUL_MAT_I8", [weights, x.gapped()]).result(result));
        suite.add(op("MUL_MAT_I8", [weights, packed, floats([37]), floats([37])]).ints(4, [group]).result(result));
    }
}

fn others(suite: &mut Suite) {
    for dtype in [F32, F16, Q8_0, Q4_0, Q4_1, Q4_K] {
        let m = whole_blocks(dtype, 37);
        for (n, k) in [(9, 5), (1, 1), (35, 70)] {
            let (a, b) = (tensor(dtype, [m, k, 3, 2]), floats([n, k, 3, 2]));
            suite.add(op("OUT_PROD", [a, b]).result_type(F32));
            suite.add(op("OUT_PROD", [a, b.transposed()]).result_type(F32));
        }
    }
    suite.add(op("OUT_PROD", [floats([37, 5, 3, 1]), floats([9, 5, 6, 2])]));
    for (n, k) in [(11, 19), (1, 1), (64, 64), (100, 3)] {
        suite.add(op("SOLVE_TRI", [floats([n, n, 3, 2]), floats([k, n, 3, 2])]));
    }
}
