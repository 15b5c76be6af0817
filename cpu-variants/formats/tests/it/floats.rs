//! The small floating-point types.

use ggml_fat_formats::float::{
    bf16_to_f32, e4m3_to_f32, e5m2_to_f32, e8m0_to_f32_half, f16_to_f32, f32_to_bf16, f32_to_e4m3, f32_to_e5m2,
    f32_to_f16, f32_to_ue4m3, ue4m3_to_f32_half,
};

/// Checks that each code below `limit` survives a round trip, and that the midpoint to the next goes to the even one.
fn assert_ties_to_even(limit: u16, widen: impl Fn(u16) -> f32, narrow: impl Fn(f32) -> u16) {
    for code in 0..limit {
        let middle = f32::midpoint(widen(code), widen(code + 1));
        assert_eq!(narrow(widen(code)), code);
        assert_eq!(narrow(middle.next_down()), code);
        assert_eq!(narrow(middle), code + code % 2);
        assert_eq!(narrow(middle.next_up()), code + 1);
    }
}

#[test]
fn narrowing_rounds_to_nearest_even() {
    assert_ties_to_even(0x7bff, f16_to_f32, f32_to_f16);
    assert_ties_to_even(0x7f7f, bf16_to_f32, f32_to_bf16);
    assert_ties_to_even(0x7e, |code| e4m3_to_f32(code as u8), |value| f32_to_e4m3(value).into());
    assert_ties_to_even(0x7b, |code| e5m2_to_f32(code as u8), |value| f32_to_e5m2(value).into());
}

#[test]
fn the_ends_of_each_range() {
    assert_eq!([0x3c00, 0xfbff, 1].map(f16_to_f32), [1.0, -65504.0, 2.0_f32.powi(-24)]);
    assert_eq!([65519.0, 65520.0, f32::NEG_INFINITY].map(f32_to_f16), [0x7bff, 0x7c00, 0xfc00]);
    assert_eq!([0x38, 0xfe, 1].map(e4m3_to_f32), [1.0, -448.0, 1.0 / 512.0]);
    assert_eq!([1e9, f32::NEG_INFINITY, f32::NAN, -0.0].map(f32_to_e4m3), [0x7e, 0xfe, 0x7f, 0x80]);
    assert_eq!([0x3c, 0xfb, 1, 0x7c].map(e5m2_to_f32), [1.0, -57344.0, 1.0 / 65536.0, f32::INFINITY]);
    assert_eq!([1e9, f32::NEG_INFINITY, f32::NAN, -0.0].map(f32_to_e5m2), [0x7b, 0xfc, 0x7f, 0x80]);
    assert!(e4m3_to_f32(0xff).is_nan() && e5m2_to_f32(0x7d).is_nan());
    assert!(f16_to_f32(f32_to_f16(f32::NAN)).is_nan() && bf16_to_f32(f32_to_bf16(f32::NAN)).is_nan());
}

#[test]
fn scales_are_halved() {
    for code in 0..=255 {
        assert_eq!(f64::from(e8m0_to_f32_half(code)), 2.0_f64.powi(i32::from(code) - 128));
    }
    assert_eq!([0x38, 0x7e, 0x7f, 0xb8].map(ue4m3_to_f32_half), [0.5, 224.0, 0.0, 0.5]);
    assert_eq!([-1.0, f32::NAN, 0.0155, 1.0625, 247.0, 248.0].map(f32_to_ue4m3), [0, 0, 7, 0x39, 0x77, 0x7e]);
}
