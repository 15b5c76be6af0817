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

/// Half of an E8M0 scale: `2^(code - 128)`. Halved because [`FP4`](crate::codebook::FP4) holds doubled values.
#[inline]
pub const fn e8m0_to_f32_half(code: u8) -> f32 {
    f32::from_bits(if code < 2 { 1 << (21 + code) } else { (code as u32 - 1) << 23 })
}

/// The magnitude that the low seven bits of an E4M3 byte spell: four of exponent (bias 7), three of fraction.
#[inline]
const fn e4m3_magnitude(code: u8) -> f32 {
    let code = code as u32 & 0x7f;
    if code < 8 { code as f32 / 512.0 } else { f32::from_bits((code + (120 << 3)) << 20) }
}

/// Widens a signed E4M3 byte. Exact. It has no infinities; `0x7f` and `0xff` are NaN.
#[inline]
pub const fn e4m3_to_f32(code: u8) -> f32 {
    let magnitude = if code & 0x7f == 0x7f { f32::NAN } else { e4m3_magnitude(code) };
    f32::from_bits(magnitude.to_bits() | (code as u32 & 0x80) << 24)
}

/// Narrows to a signed E4M3 byte, rounding to nearest, ties to even, and saturating at 448.
#[inline]
pub fn f32_to_e4m3(value: f32) -> u8 {
    if value.is_nan() {
        return 0x7f;
    }
    let magnitude = value.abs().min(448.0);
    let bits = magnitude.to_bits();
    let code = if magnitude < 1.0 / 64.0 {
        (magnitude * 512.0).round_ties_even() as u32
    } else {
        (bits - (120 << 23) + 0x7_ffff + (bits >> 20 & 1)) >> 20
    };
    (value.to_bits() >> 24 & 0x80 | code) as u8
}

/// Widens an E5M2 byte, which is the top of an IEEE half. Exact.
#[inline]
pub fn e5m2_to_f32(code: u8) -> f32 {
    f16_to_f32(u16::from(code) << 8)
}

/// Narrows to an E5M2 byte, rounding to nearest, ties to even. A finite value saturates at 57344.
#[inline]
pub fn f32_to_e5m2(value: f32) -> u8 {
    let bits = value.abs().to_bits();
    let code = match bits {
        ..0x3880_0000 => (value.abs() * 65536.0).round_ties_even() as u32,
        0x3880_0000..0x7f80_0000 => ((bits - (112 << 23) + 0xf_ffff + (bits >> 21 & 1)) >> 21).min(0x7b),
        0x7f80_0000 => 0x7c,
        _ => 0x7f,
    };
    (value.to_bits() >> 24 & 0x80 | code) as u8
}

/// Half of an unsigned E4M3 scale, halved as in [`e8m0_to_f32_half`]. `0x7f` reads as 0; otherwise the top bit is
/// ignored.
#[inline]
pub const fn ue4m3_to_f32_half(code: u8) -> f32 {
    if code == 0x7f { 0.0 } else { e4m3_magnitude(code) / 2.0 }
}

/// Narrows to an unsigned E4M3 scale as ggml does: ties go up, a subnormal never rounds to a normal, and whatever
/// reaches 256 becomes 448.
#[inline]
pub fn f32_to_ue4m3(value: f32) -> u8 {
    if value >= 248.0 {
        0x7e
    } else if value >= 1.0 / 64.0 {
        ((value.to_bits() - (120 << 23) + 0x8_0000) >> 20) as u8
    } else {
        ((value * 512.0 + 0.5) as u8).min(7)
    }
}
