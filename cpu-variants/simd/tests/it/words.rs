//! [`Words`].

use crate::lanes::{integer_inputs, lane, same};
use ggml_fat_simd::Words;

#[inline(always)]
pub fn check<U: Words>(u: U) {
    for [a, b, ..] in &integer_inputs() {
        same("load_high_bytes", u.load_high_bytes(&a[..2 * U::LANES]), &|i| u16::from(a[i]) << 8);
        let factors: [i16; 32] = std::array::from_fn(|i| lane::<i16>(b, i) % 16384);
        let scaled = |i: usize| (f64::from(lane::<i16>(a, i)) * f64::from(factors[i]) / 32768.0 + 0.5).floor() as i16;
        same("scale16", u.scale16(u.load_ints(a), u.load_ints(&factors)), &scaled);
    }
}
