//! The built-in cases of `perf`. Each has a name, for `-p`.

use crate::shapes::{attention, bits, case, floats, heads_outermost, product, tensor};
use ggml_fat_reference::{Case, DType};

pub(crate) fn cases() -> Vec<Case> {
    [weights(), diffusion(), language()].concat()
}

/// Every weight type, as in generating and as in reading a prompt.
fn weights() -> Vec<Case> {
    let others = [DType::Q8_1, DType::Q8_K, DType::F64];
    let types = || DType::ALL.iter().filter(|dtype| !dtype.is_integer() && !others.contains(dtype));
    let of_width =
        |columns| types().map(move |&dtype| product("weights", tensor(dtype, &[4096, 4096]), floats(&[4096, columns])));
    [1, 256].into_iter().flat_map(of_width).filter(|case| case.validate().is_ok()).collect()
}

/// The outermost level of Stable Diffusion 1.5's U-Net at 512 by 512 pixels.
fn diffusion() -> Vec<Case> {
    let (side, channels, heads) = (64, 320, 8);
    let (pixels, patch, depth) = (side * side, 3 * 3 * channels, channels / heads);
    let (image, kernel) = (floats(&[side, side, channels]), tensor(DType::F16, &[3, 3, channels, channels]));
    let halves = |sizes: &[usize]| tensor(DType::F16, sizes);
    let keys = halves(&[depth, pixels, heads]);
    vec![
        case("diffusion-direct", "CONV_2D", image, &[kernel, image], &[1; 6]),
        case("diffusion-im2col", "IM2COL", halves(&[patch, side, side]), &[kernel, image], &[1; 7]),
        product("diffusion-im2col", halves(&[patch, pixels]), halves(&[patch, channels])),
        attention("diffusion-attention", &[floats(&[depth, pixels, heads]), keys, keys]),
        case("diffusion-norm", "GROUP_NORM", image, &[image], &[32, bits(1e-6)]),
    ]
}

/// What a language model of a few billion weights does between its dense products.
fn language() -> Vec<Case> {
    const NEOX: i32 = 2;
    let of_batch = |tokens| {
        let (state, hidden, queries) = (floats(&[4096, tokens]), floats(&[12288, tokens]), floats(&[128, 32, tokens]));
        let keys = heads_outermost(tensor(DType::F16, &[128, 8, 2048]));
        let rope = [0, 128, NEOX, 0, 32768, bits(1e6), bits(1.0), 0, bits(1.0), bits(32.0), bits(1.0)];
        let experts =
            [tensor(DType::Q4_K, &[2048, 768, 32]), floats(&[2048, 1, tokens]), tensor(DType::I32, &[8, tokens])];
        [
            case("language", "RMS_NORM", state, &[state], &[bits(1e-6)]),
            case("language", "ADD", state, &[state, state], &[]),
            case("language", "ROPE", queries, &[queries, tensor(DType::I32, &[tokens])], &rope),
            attention("language", &[heads_outermost(queries), keys, keys, tensor(DType::F16, &[2048, tokens])]),
            case("language", "SWIGLU", hidden, &[hidden, hidden], &[]),
            case("language", "MUL_MAT_ID", floats(&[768, 8, tokens]), &experts, &[]),
        ]
    };
    [1, 256].into_iter().flat_map(of_batch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_case_is_possible_and_every_weight_type_has_two() {
        let cases = cases();
        for case in &cases {
            assert_eq!(case.validate().map_err(|invalid| invalid.to_string()), Ok(()), "{}", case.op);
        }
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_quantized()) {
            let uses = cases.iter().filter(|case| case.name == "weights" && case.src[0].unwrap().dtype == dtype);
            assert_eq!(uses.count(), if matches!(dtype, DType::Q8_1 | DType::Q8_K) { 0 } else { 2 }, "{dtype}");
        }
    }
}
