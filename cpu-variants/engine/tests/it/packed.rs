//! Packed weights: their bytes come back whole, and their products are right in every form.

use crate::harness::{check_with, compute_stored, inputs, matrix_tiers, tiers};
use crate::products::{EXACT, bytes, exact_inputs};
use ggml_fat_engine::{Error, Kernels, Packer, Storage};
use ggml_fat_reference::{Case, DType, Operand, Random, Values};

/// A multiple of every tier's strip.
const STRIP: usize = 32;

fn packing(tiers: Vec<&'static dyn Kernels>, dtype: DType) -> Vec<&'static dyn Kernels> {
    tiers.into_iter().filter(|&kernels| Packer::packs(kernels, dtype, [256, STRIP])).collect()
}

fn packed_types() -> impl Iterator<Item = DType> {
    DType::ALL.iter().copied().filter(|&dtype| !packing(tiers(), dtype).is_empty())
}

/// Depths of whole spans, and that end in each part of one that the type's blocks allow.
fn depths(dtype: DType) -> Vec<usize> {
    if dtype.block_len() == 256 { vec![768] } else { vec![512, 64, 384, 448] }
}

fn check(case: &Case, inputs: &[Vec<u8>], tiers: Vec<&'static dyn Kernels>, limit: f64) {
    let tiers = packing(tiers, case.src[0].unwrap().dtype);
    check_with(&tiers, case, inputs, limit, |kernels, n| compute_stored(case, inputs, Storage::Packed, kernels, n));
}

#[test]
fn the_common_types_are_packed() {
    use DType::{IQ4_NL, IQ4_XS, MXFP4, Q2_K, Q3_K, Q4_0, Q4_1, Q4_K, Q5_0, Q5_1, Q5_K, Q6_K, Q8_0};
    for kernels in tiers().into_iter().filter(|kernels| !["x64", "armv8.0_1"].contains(&kernels.tier())) {
        for dtype in [Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_NL, IQ4_XS, MXFP4] {
            assert!(Packer::packs(kernels, dtype, [256, STRIP]), "{dtype} on {}", kernels.tier());
            assert!(!Packer::packs(kernels, dtype, [256, STRIP + 1]) && !Packer::packs(kernels, dtype, [288, STRIP]));
        }
    }
}

#[test]
fn any_bytes_come_back_however_they_were_written_and_are_read() {
    let mut random = Random::new(3);
    for (dtype, depth) in packed_types().flat_map(|dtype| depths(dtype).into_iter().map(move |depth| (dtype, depth))) {
        let len = 3 * STRIP * dtype.row_bytes(depth);
        let file: Vec<u8> = (0..len).map(|_| random.between(0.0, 256.0) as u8).collect();
        for kernels in packing(tiers(), dtype) {
            let (packer, mut whole, mut pieced) =
                (Packer::new(kernels, dtype, depth).unwrap(), vec![0; len], vec![7; len]);
            packer.write(&mut whole, 0, &file, &|_| ()).unwrap();
            let mut cuts = [0, len, 0, 0, 0].map(|cut| cut.max(random.between(0.0, len as f64) as usize));
            cuts[0] = 0;
            cuts.sort_unstable();
            for pair in cuts.windows(2).rev() {
                let mut back = vec![0; pair[1] - pair[0]];
                packer.read(&whole, pair[0], &mut back);
                assert!(back == file[pair[0]..pair[1]], "{dtype} of {depth} on {}", kernels.tier());
                packer.write(&mut pieced, pair[0], &back, &|_| ()).unwrap();
            }
            assert!(pieced == whole && whole != file, "{dtype} of {depth} on {}", kernels.tier());
        }
    }
}

#[test]
fn every_type_is_decoded_exactly_by_any_number_of_columns() {
    for dtype in packed_types() {
        // Every width of a pass, passes of two widths, and enough columns for panels on the tiers that fill them.
        let shapes = [(1, 1), (2, 2), (1, 3), (1, 4), (1, 5), (1, 6), (2, 11), (5, 35)];
        for ((strips, columns), depth) in shapes.into_iter().zip(depths(dtype).into_iter().cycle().skip(dtype as usize))
        {
            let case = Case::mul_mat(dtype, strips * STRIP, columns, depth);
            check(&case, &exact_inputs(&case), tiers(), EXACT);
        }
    }
}

#[test]
fn a_matrix_unit_reads_packed_weights_as_it_reads_others() {
    for dtype in [DType::Q4_K, DType::Q5_0] {
        let case = Case::mul_mat(dtype, 3 * STRIP, 50, *depths(dtype).last().unwrap());
        for kernels in packing(matrix_tiers(), dtype) {
            let [plain, packed] = [Storage::Weights, Storage::Packed]
                .map(|storage| compute_stored(&case, &inputs(&case), storage, kernels, 1));
            assert!(plain.is_ok() && plain == packed, "{dtype} on {}", kernels.tier());
        }
    }
}

#[test]
fn the_greatest_codes_do_not_overflow() {
    for dtype in packed_types() {
        for (columns, sign) in [1, 50].into_iter().flat_map(|columns| [(columns, 1.0), (columns, -1.0)]) {
            let mut case = Case::mul_mat(dtype, STRIP, columns, 256);
            case.values = Values::Extreme;
            let (mut inputs, row) = (inputs(&case), dtype.row_bytes(256));
            for (index, level) in [1.0, -1.0].into_iter().enumerate() {
                dtype.quantize(&[level; 256], &mut inputs[0][index * row..][..row]);
            }
            inputs[1] = bytes((0..256 * columns).map(|_| sign * 127.0 / 128.0));
            check(&case, &inputs, tiers(), EXACT);
        }
    }
}

#[test]
fn experts_with_few_many_and_no_columns_mix() {
    for (tokens, per_token) in [(1, 1), (1, 3), (4, 1), (40, 1), (40, 3)] {
        let mut case = Case::new("MUL_MAT_ID", Operand::contiguous(DType::F32, [2 * STRIP, 3, tokens, 1]));
        case.src[0] = Some(Operand::contiguous(DType::Q4_0, [320, 2 * STRIP, 12, 1]));
        case.src[1] = Some(Operand::contiguous(DType::F32, [320, per_token, tokens, 1]));
        case.src[2] = Some(Operand::contiguous(DType::I32, [3, tokens, 1, 1]));
        let mut inputs = exact_inputs(&case);
        let ids =
            (0..tokens as i32).flat_map(|token| [11, 1 + token % 3, if token % 7 == 2 { -1 } else { 4 + token % 6 }]);
        inputs[2] = ids.flat_map(i32::to_le_bytes).collect();
        check(&case, &inputs, tiers(), EXACT);
    }
}

#[test]
fn only_a_product_that_may_round_takes_packed_weights() {
    let mut case = Case::mul_mat(DType::Q4_0, STRIP, 1, 64);
    case.params[3] = 10;
    for kernels in packing(tiers(), DType::Q4_0) {
        let outcome = compute_stored(&case, &inputs(&case), Storage::Packed, kernels, 1);
        assert!(matches!(outcome, Err(Error::Unsupported(_))));
    }
}
