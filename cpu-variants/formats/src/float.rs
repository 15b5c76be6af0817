//! The small floating-point types, converted one value at a time.

/// Widens an IEEE half. Exact.
#[inline]
pub fn f16_to_f32(half: u16) -> f32 {
    let (exponent, fraction) = (u32::from(half >> 10 & 0x1f), u32::from(half & 0x3ff));
    let magnitude = match exponent {
        0 => (fraction as f32 / 16_777_216.0).to_bits(),
        0x1f => 0x7f80_0000 | fraction << 13,
        _ => (exponent + 112) << 23 | fraction << 13,
    };
    f32::from_bits(u32::from(half & 0x8000) << 16 | magnitude)
}

/// Narrows to an IEEE half, rounding to nearest, ties to even.
#[inline]
pub fn f32_to_f16(value: f32) -> u16 {
    let bits = value.abs().to_bits();
    let magnitude = match bits {
        // Below the least normal half, adding 0.5 leaves the rounded fraction in the low bits.
        ..0x3880_0000 => (value.abs() + 0.5).to_bits() - 0.5_f32.to_bits(),
        0x3880_0000..0x4780_0000 => (bits - (112 << 23) + 0xfff + (bits >> 13 & 1)) >> 13,
        0x4780_0000..=0x7f80_0000 => 0x7c00,
        _ => 0x7e00,
    };
    (value.to_bits() >> 16 & 0x8000 | magnitude) as u16
}

/// Widens a bfloat16. Exact.
#[inline]
pub fn bf16_to_f32(half: u16) -> f32 {
    f32::from_bits(u32::from(half) << 16)
}

/// Narrows to a bfloat16, rounding to nearest, ties to even. A NaN stays a NaN.
#[inline]
pub fn f32_to_bf16(value: f32) -> u16 {
    let bits = value.to_bits();
    if value.is_nan() { (bits >> 16 | 0x40) as u16 } else { ((bits + 0x7fff + (bits >> 16 & 1)) >> 16) as u16 }
}
