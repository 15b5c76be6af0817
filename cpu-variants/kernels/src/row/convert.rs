//! Converting rows between `f32` and other types, with vectors where a type is common.

use super::blocks::{self, with_block};
use crate::{enter, inlined};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Floats, Isa};

pub fn decode<T: Isa>(isa: T, dtype: DType, bytes: &[u8], out: &mut [f32]) {
    assert_eq!(bytes.len(), dtype.row_bytes(out.len()));
    let s = isa.floats();
    let values = &mut *out;
    let done = match dtype {
        DType::F32 => return bytemuck::cast_slice_mut(out).copy_from_slice(bytes),
        DType::F16 => enter!(isa, widen(s, bytes, values, inlined!(|from| s.load_f16(from)))),
        DType::BF16 => enter!(isa, widen(s, bytes, values, inlined!(|from| s.load_bf16(from)))),
        DType::F8_E4M3 => enter!(isa, widen_e4m3(isa.eight(), bytes, values)),
        DType::F8_E5M2 => enter!(isa, widen_e5m2(isa.eight(), bytes, values)),
        _ => with_block!(
            dtype,
            B,
            enter!(isa, blocks::decode::<T, B>(isa, bytes, values)),
            super::spans::decode(isa, dtype, bytes, values)
        ),
    };
    if done < out.len() {
        dtype.dequantize(&bytes[dtype.row_bytes(done)..], &mut out[done..]);
    }
}

pub fn encode<T: Isa>(isa: T, dtype: DType, x: &[f32], bytes: &mut [u8]) {
    assert_eq!(bytes.len(), dtype.row_bytes(x.len()));
    let s = isa.floats();
    let to = &mut *bytes;
    let done = match dtype {
        DType::F32 => return bytes.copy_from_slice(bytemuck::cast_slice(x)),
        DType::F16 => enter!(isa, narrow(s, x, to, inlined!(|x, to: &mut [u8]| s.store_f16(x, to)))),
        DType::BF16 => enter!(isa, narrow(s, x, to, inlined!(|x, to: &mut [u8]| s.store_bf16(x, to)))),
        DType::Q8_0 => enter!(isa, super::q8::encode(isa.eight(), x, to)),
        DType::Q4_0 => enter!(isa, super::narrow::encode::<_, 4, false>(isa.eight(), dtype, x, to)),
        DType::Q4_1 => enter!(isa, super::narrow::encode::<_, 4, true>(isa.eight(), dtype, x, to)),
        DType::Q5_0 => enter!(isa, super::narrow::encode::<_, 5, false>(isa.eight(), dtype, x, to)),
        DType::Q5_1 => enter!(isa, super::narrow::encode::<_, 5, true>(isa.eight(), dtype, x, to)),
        DType::IQ4_NL => enter!(isa, super::table::encode(isa.eight(), x, to)),
        _ => 0,
    };
    if done < x.len() {
        dtype.quantize(&x[done..], &mut bytes[dtype.row_bytes(done)..]);
    }
}

/// Widens the whole vectors of a 16-bit type, and returns how many values that was.
#[inline(always)]
fn widen<'a, S: Floats>(s: S, bytes: &'a [u8], out: &mut [f32], load: impl Fn(&'a [u8]) -> S::F) -> usize {
    for (from, to) in bytes.chunks_exact(2 * S::LANES).zip(out.chunks_exact_mut(S::LANES)) {
        s.store(load(from), to);
    }
    out.len() - out.len() % S::LANES
}

/// Widens E4M3 bytes by 32, and returns how many that was. With a bit put in after its sign, a byte is the top of the
/// IEEE half of a 256th of its value.
#[inline(always)]
fn widen_e4m3<E: Eight>(e: E, bytes: &[u8], out: &mut [f32]) -> usize {
    for (from, to) in bytes.chunks_exact(32).zip(out.chunks_exact_mut(32)) {
        let (codes, magnitude) = (e.load_ints(from), e.splat8(0x7f));
        let is_nan = e.equal8(e.and(codes, magnitude), magnitude);
        let (tops, nans) = (e.zip8(e.splat8(0), codes), e.zip8(is_nan, is_nan));
        for part in 0..2 {
            let moved = e.and(e.sar16(tops[part], 1), e.splat32(0xbfff_bfff));
            let halves: [[u16; 8]; 2] = bytemuck::cast(e.or(moved, nans[part]));
            for quad in 0..2 {
                e.store(e.mul(e.halves_to_floats(halves[quad]), e.splat(256.0)), &mut to[16 * quad + 8 * part..]);
            }
        }
    }
    out.len() - out.len() % 32
}

/// Widens E5M2 bytes by 32, and returns how many that was. A byte is the top of an IEEE half.
#[inline(always)]
fn widen_e5m2<E: Eight>(e: E, bytes: &[u8], out: &mut [f32]) -> usize {
    for (from, to) in bytes.chunks_exact(32).zip(out.chunks_exact_mut(32)) {
        let tops = e.zip8(e.splat8(0), e.load_ints(from));
        for part in 0..2 {
            let halves: [[u16; 8]; 2] = bytemuck::cast(tops[part]);
            for quad in 0..2 {
                e.store(e.halves_to_floats(halves[quad]), &mut to[16 * quad + 8 * part..]);
            }
        }
    }
    out.len() - out.len() % 32
}

/// Narrows whole vectors to a 16-bit type, and returns how many values that was.
#[inline(always)]
fn narrow<S: Floats>(s: S, x: &[f32], bytes: &mut [u8], store: impl Fn(S::F, &mut [u8])) -> usize {
    for (from, to) in x.chunks_exact(S::LANES).zip(bytes.chunks_exact_mut(2 * S::LANES)) {
        store(s.load(from), to);
    }
    x.len() - x.len() % S::LANES
}
