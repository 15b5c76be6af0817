//! Cases of the operators that copy, convert and rearrange.

use super::Suite;
use super::build::{floats, halves, ints, op, tensor, weight_types, whole_blocks, writable_types};
use super::elementwise::SHAPES;
use crate::DType::{self, BF16, F8_E4M3, F8_E5M2, F16, F32, I8, I16, I32, I64, Q4_0, Q8_0};

pub fn add(suite: &mut Suite) {
    copies(suite);
    conversions(suite);
    indexed_rows(suite);
    joins(suite);
    pads(suite);
    patterns(suite);
}

fn copies(suite: &mut Suite) {
    let orders = [[1, 0, 2, 3], [0, 2, 1, 3], [2, 0, 1, 3], [1, 2, 0, 3], [3, 2, 1, 0], [0, 1, 2, 3]];
    for dtype in [F32, F16, BF16, I32, I16] {
        let a = tensor(dtype, [37, 21, 3, 2]);
        for order in orders {
            suite.add_small_if(order == orders[0], op("CONT", [a.stored_as(order)]));
            suite.add(op("CPY", [a, a.stored_as(order)]));
        }
        suite.add(op("DUP", [a.gapped()]));
        suite.add(op("CONT", [a.permuted()]).result(tensor(dtype, [37 * 21, 6])));
        suite.add(op("CONT", [tensor(dtype, [300, 257]).transposed()]));
        suite.add(op("CPY", [a.transposed(), tensor(dtype, [63, 2, 37]).gapped()]));
    }
    suite.add(op("CPY", [floats([0, 3]), floats([0, 3])]));
    suite.add(op("SLEEP", [floats([5])]).ints(0, [10]));
}

fn conversions(suite: &mut Suite) {
    for (from, to) in [F32, F16, BF16].into_iter().flat_map(|from| [F32, F16, BF16].map(|to| (from, to))) {
        suite.add_small(op("CPY", [tensor(from, SHAPES[0]), tensor(to, SHAPES[0])]).extreme());
        for ne in SHAPES {
            suite.add(op("CPY", [tensor(from, ne).permuted(), tensor(to, ne).gapped()]));
        }
        suite.add(op("CPY", [tensor(from, [37, 21, 3]).transposed()]).result(tensor(to, [21, 111])));
    }
    for (from, to) in [(F32, I32), (I32, F32), (F32, F8_E4M3), (F8_E4M3, F32), (F32, F8_E5M2), (F8_E5M2, F32)] {
        suite.add(op("CPY", [tensor(from, SHAPES[0]), tensor(to, SHAPES[0])]));
        suite.add(op("CPY", [tensor(from, SHAPES[0]).transposed(), tensor(to, SHAPES[0])]));
    }
    for dtype in weight_types().filter(|dtype| dtype.is_quantized()) {
        let ne = [whole_blocks(dtype, 288), 3, 2, 2];
        suite.add(op("CPY", [tensor(dtype, ne), floats(ne)]));
        suite.add(op("CPY", [tensor(dtype, ne).permuted(), floats(ne)]).extreme());
        suite.add(op("CPY", [tensor(dtype, ne).permuted(), tensor(dtype, ne)]));
    }
    for dtype in writable_types() {
        let ne = [whole_blocks(dtype, 288), 3, 2, 2];
        suite.add(op("CPY", [floats(ne), tensor(dtype, ne)]));
        suite.add(op("CPY", [floats(ne).permuted(), tensor(dtype, ne)]).extreme());
        suite.add(op("CPY", [halves(ne), tensor(dtype, ne)]));
    }
}

fn indexed_rows(suite: &mut Suite) {
    for dtype in weight_types().chain([I32]) {
        let (n, result) = (whole_blocks(dtype, 87), if dtype == I32 { I32 } else { F32 });
        let get = |table, rows| op("GET_ROWS", [table, rows]).result_type(result);
        suite.add_small(get(tensor(dtype, [n, 5]), ints([3])).extreme());
        suite.add(get(tensor(dtype, [3 * n, 50]), ints([67])));
        suite.add(get(tensor(dtype, [n, 5, 3, 2]).gapped(), ints([4, 3, 2]).gapped()));
    }
    suite.add(op("GET_ROWS", [floats([1, 8, 5]), ints([2, 5]).padded()]));
    suite.add(op("GET_ROWS", [floats([70_001, 3]), ints([1])]));

    for dtype in [F32, F16, BF16, F8_E4M3, F8_E5M2].into_iter().chain(writable_types()) {
        let n = whole_blocks(dtype, 87);
        let set = |rows, places, target| op("SET_ROWS", [rows, places, target]);
        let cached = !dtype.quantizer_is_search() && dtype.block_len() <= 32;
        suite.add_small_if(cached, set(floats([n, 5]), tensor(I64, [5]), tensor(dtype, [n, 7])));
        suite.add(set(floats([n, 5]), tensor(I64, [5]), tensor(dtype, [n, 7])).extreme());
        suite.add(set(floats([n, 3, 4, 2]).gapped(), ints([3, 2, 1]), tensor(dtype, [n, 5, 4, 2]).gapped()));
    }
    for dtype in [F32, F16, Q8_0, Q4_0] {
        suite.add(op("SET_ROWS", [floats([256, 67]), tensor(I64, [67]), tensor(dtype, [256, 100])]));
        suite.add(op("SET_ROWS", [halves([96, 5, 2]), ints([5, 2]), tensor(dtype, [96, 9, 2])]));
    }
    // A transposed value cache is written an element at a time.
    suite.add(op("SET_ROWS", [floats([1, 500]), tensor(I64, [500]), halves([1, 2000])]));
    for dtype in [F32, F16] {
        suite.add(op("GET_ROWS_BACK", [tensor(dtype, [87, 12]), ints([12])]).result(floats([87, 9])));
    }
}

fn joins(suite: &mut Suite) {
    let ne = [19, 4, 3, 2];
    for dtype in [F32, F16, BF16, I32, I16] {
        for repeats in [[2, 1, 3, 1], [1, 2, 1, 2], [1; 4]] {
            let whole = tensor(dtype, std::array::from_fn::<_, 4, _>(|axis| ne[axis] * repeats[axis]));
            suite.add(op("REPEAT", [tensor(dtype, ne)]).result(whole));
            if dtype == F32 {
                suite.add(op("REPEAT_BACK", [whole]).result(floats(ne)));
                suite.add(op("REPEAT_BACK", [whole.gapped()]).result(floats([1, 4])));
            }
        }
        suite.add(op("REPEAT", [tensor(dtype, [1, 700, 2]).gapped()]).result(tensor(dtype, [3, 700, 4])));
        suite.add(op("REPEAT", [tensor(dtype, [1, 1, 5]).gapped()]).result(tensor(dtype, [67, 65, 5, 2])));
    }
    for (dtype, dim) in
        [F32, F16, I32, I8, I64, Q8_0].into_iter().flat_map(|dtype| [0, 1, 2, 3].map(|dim| (dtype, dim)))
    {
        let mut shapes = [[whole_blocks(dtype, 19), 4, 3, 2]; 2];
        shapes[1][dim] *= 2;
        let [a, b] = shapes.map(|ne| tensor(dtype, ne));
        suite.add(op("CONCAT", [a, b]).counts(0, [dim]));
        if !DType::is_quantized(dtype) {
            suite.add(op("CONCAT", [a.gapped(), b.transposed()]).counts(0, [dim]));
        }
    }
    suite.add(op("CONCAT", [floats([3, 1030, 2]), floats([33, 1030, 2]).transposed()]));
    suite.add(op("CONCAT", [floats([19, 0]), floats([19, 4])]).ints(0, [1]));
}

fn pads(suite: &mut Suite) {
    let a = floats([19, 6, 3, 2]);
    for circular in [0, 1] {
        for padding in [[1, 2, 3, 0, 0, 1, 1, 1], [0, 1, 0, 1, 0, 0, 0, 0], [19, 19, 0, 0, 2, 0, 0, 0]] {
            for a in [a, a.gapped(), a.transposed()] {
                suite.add(op("PAD", [a]).ints(0, padding).ints(8, [circular]));
            }
        }
    }
    suite.add(op("PAD", [floats([128, 128, 4])]).ints(0, [0, 1, 0, 1]));
    for padding in [[3, 5], [18, 18], [0, 1]] {
        suite.add(op("PAD_REFLECT_1D", [a]).ints(0, padding));
    }
    for shift in [[3, -2, 1, -1], [-18, 0, 0, 0], [0, 5, -2, 0]] {
        suite.add(op("ROLL", [a]).ints(0, shift));
        suite.add(op("ROLL", [a.gapped()]).ints(0, shift));
    }
    for ([width, height], w) in [([10, 7], 4), ([6, 6], 3), ([3, 2], 5_usize)] {
        let windows = [width, height].map(|side: usize| side.div_ceil(w));
        let image = floats([19, width, height]);
        suite.add(op("WIN_PART", [image]).counts(0, [windows[0], windows[1], w]));
        suite.add(op("WIN_UNPART", [floats([19, w, w, windows[0] * windows[1]])]).counts(0, [w]).result(image));
    }
}

fn patterns(suite: &mut Suite) {
    for side in [19, 1, 70] {
        suite.add(op("DIAG", [floats([side, 1, 3, 2])]));
        for kind in 0..4 {
            suite.add(op("TRI", [floats([side, side, 3, 2])]).ints(0, [kind]));
        }
        for name in ["DIAG_MASK_INF", "DIAG_MASK_ZERO"] {
            suite.add(op(name, [floats([side + 9, side, 3, 2])]).ints(0, [5]));
            suite.add(op(name, [floats([side, side, 2])]).in_place());
        }
        suite.add(op("GET_REL_POS", [halves([11, 2 * side - 1])]).result(halves([11, side, side])));
    }
    for (ne, value) in SHAPES.into_iter().zip([2.5, 0.0, f32::NEG_INFINITY, -152.0]) {
        suite.add(op("FILL", [floats(ne)]).floats(0, [value]));
        suite.add(op("FILL", [halves(ne)]).floats(0, [value]).in_place());
    }
    for range in [[0.0, 10.0, 1.0], [-3.5, 7.0, 0.37], [0.0, 70_000.0, 1.0]] {
        suite.add(op("ARANGE", []).floats(0, range));
    }
    for in_place in [0, 1] {
        let bias = floats([5, 4, 3, 6]);
        suite.add(op("ADD_REL_POS", [floats([25, 12, 6]), bias, bias]).ints(0, [in_place]));
    }
}
