//! Rows far longer than a task holds at once.

use crate::allocations::LARGEST;
use crate::harness::{compute, inputs, tiers};
use ggml_fat_reference::DType::{self, F16, F32, I32};
use ggml_fat_reference::{Case, Operand};

const LEN: usize = 300_001;

fn row(dtype: DType, len: usize) -> Operand {
    Operand::contiguous(dtype, [len, 1, 1, 1])
}

#[test]
fn working_memory_does_not_grow_with_a_row() {
    let (long, one, small) = (row(F32, LEN), row(F32, 1), 1e-5_f32.to_bits() as i32);
    let whole = 1_f32.to_bits() as i32;
    let cases: [(&str, &[i32], Operand, &[Operand]); 21] = [
        ("SUM", &[], one, &[long]),
        ("SUM", &[], one, &[Operand::contiguous(F32, [1, LEN, 1, 1])]),
        ("SUM_ROWS", &[], one, &[long]),
        ("MEAN", &[], one, &[long]),
        ("CUMSUM", &[], long, &[long]),
        ("ARGMAX", &[], row(I32, 1), &[long]),
        ("TOP_K", &[], row(I32, 5), &[long]),
        ("NORM", &[small], long, &[long]),
        ("RMS_NORM", &[small], long, &[long]),
        ("L2_NORM", &[small], long, &[long]),
        ("RMS_NORM_BACK", &[small], long, &[long, long]),
        ("SOFT_MAX", &[whole], long, &[long, row(F16, LEN)]),
        ("SOFT_MAX_BACK", &[whole], long, &[long, long]),
        ("CROSS_ENTROPY_LOSS", &[], one, &[long, long]),
        ("CROSS_ENTROPY_LOSS_BACK", &[], long, &[one, long, long]),
        ("DIAG_MASK_ZERO", &[40_000], long, &[long]),
        ("PAD_REFLECT_1D", &[5000, 3000], row(F32, LEN + 8000), &[long]),
        ("POOL_1D", &[1, 3, 2, 1], row(F32, LEN / 2 + 1), &[long]),
        ("TIMESTEP_EMBEDDING", &[LEN as i32, 10_000], long, &[one]),
        ("TOP_K_MASK", &[], row(F16, LEN), &[row(F16, LEN), row(I32, 50)]),
        ("ADD", &[], long, &[long, long]),
    ];
    for (op, params, dst, sources) in cases {
        let mut case = Case::new(op, dst);
        case.params[..params.len()].copy_from_slice(params);
        case.src.iter_mut().zip(sources).for_each(|(slot, source)| *slot = Some(*source));
        let (inputs, kernels) = (inputs(&case), tiers()[0]);
        LARGEST.take();
        let result = compute(&case, &inputs, kernels, 1).unwrap();
        // One allocation is the result's.
        let scratch = LARGEST.get()[usize::from(LARGEST.get()[0] == result.len())];
        assert!(scratch < 2 * LEN, "{op} takes {scratch} bytes");
        case.compare(&case.expect(&inputs), &result).unwrap_or_else(|why| panic!("{op}: {why}"));
    }
}
