//! Quantising, then dequantising.

use ggml_fat_formats::DType;

fn round_trip(dtype: DType, values: &[f32]) -> Vec<f32> {
    let (mut bytes, mut back) = (vec![0xa5; dtype.row_bytes(values.len())], vec![f32::NAN; values.len()]);
    dtype.quantize(values, &mut bytes);
    dtype.dequantize(&bytes, &mut back);
    back
}

/// Nearly normal values, of variance 1.
fn bell(len: usize) -> Vec<f32> {
    let mut state = 1_u32;
    let mut uniform = || {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (state >> 8) as f32 / 16_777_216.0 - 0.5
    };
    (0..len).map(|_| (0..12).map(|_| uniform()).sum()).collect()
}

/// The greatest squared error, over the values' power, that a type may have on bell-shaped values.
fn bound(dtype: DType) -> f32 {
    match dtype {
        DType::F32 | DType::F64 => 0.0,
        DType::F16 => 1e-7,
        DType::BF16 => 4e-6,
        DType::Q8_0 | DType::Q8_1 | DType::Q8_K => 6e-5,
        DType::Q6_K => 4e-4,
        DType::F8_E4M3 => 8e-4,
        DType::F8_E5M2 => 3.2e-3,
        DType::Q5_0 | DType::Q5_1 | DType::Q5_K => 2e-3,
        DType::Q4_0 | DType::Q4_1 | DType::Q4_K | DType::IQ4_NL | DType::IQ4_XS => 8e-3,
        DType::MXFP4 | DType::NVFP4 => 0.015,
        DType::Q3_K | DType::IQ3_S => 0.025,
        DType::IQ3_XXS => 0.045,
        DType::Q2_K | DType::IQ2_S => 0.085,
        DType::IQ2_XS | DType::IQ2_XXS => 0.13,
        DType::IQ1_S | DType::IQ1_M => 0.22,
        DType::Q1_0 => 0.38,
        // These are for weights that are ternary already.
        DType::Q2_0 | DType::TQ1_0 | DType::TQ2_0 => 0.9,
        _ => panic!("{dtype} has no bound"),
    }
}

#[test]
fn errors_are_within_each_types_bound() {
    let values = bell(4096);
    let power: f32 = values.iter().map(|value| value * value).sum();
    for &dtype in DType::ALL.iter().filter(|dtype| !dtype.is_integer()) {
        let back = round_trip(dtype, &values);
        let error = values.iter().zip(&back).map(|(a, b)| (a - b).powi(2)).sum::<f32>() / power;
        assert!(error <= bound(dtype), "{dtype}: {error}");
    }
}

#[test]
fn ternary_and_whole_values_are_exact() {
    let values: Vec<f32> = bell(512).iter().map(|value| 3.0 * value.round().clamp(-1.0, 1.0)).collect();
    for dtype in [DType::TQ1_0, DType::TQ2_0, DType::Q2_0, DType::I8, DType::I16, DType::I32, DType::I64] {
        assert_eq!(round_trip(dtype, &values), values, "{dtype}");
    }
}

#[test]
fn zeros_stay_zeros() {
    for &dtype in DType::ALL {
        assert_eq!(round_trip(dtype, &[0.0; 256]), [0.0; 256], "{dtype}");
    }
}

#[test]
fn an_infinity_or_nan_spoils_only_its_own_block() {
    let clean = bell(512);
    for bad in [f32::NAN, f32::INFINITY, f32::MIN] {
        let mut values = clean.clone();
        values[3] = bad;
        for &dtype in DType::ALL {
            assert_eq!(round_trip(dtype, &values)[256..], round_trip(dtype, &clean)[256..], "{dtype}");
        }
    }
}
