//! [`Floats`].

use crate::lanes::{float_inputs, lane, near_sum, same};
use bytemuck::{bytes_of, cast_slice};
use ggml_fat_formats::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use ggml_fat_simd::Floats;
use std::array::from_fn;

/// `a * b + c`. MinGW's `fmaf`, which `f32::mul_add` calls there, rounds twice.
fn rounded_once(a: f32, b: f32, c: f32) -> f32 {
    let (product, c) = (f64::from(a) * f64::from(b), f64::from(c));
    let sum = product + c;
    let lost = (product - (sum - (sum - product))) + (c - (sum - product));
    // An inexact sum is made odd, so that it is never taken for a tie.
    match sum.to_bits() & 1 {
        0 if lost > 0.0 => sum.next_up() as f32,
        0 if lost < 0.0 => sum.next_down() as f32,
        _ => sum as f32,
    }
}

#[inline(always)]
pub fn check<U: Floats>(u: U) {
    assert_eq!(size_of::<U::F>(), 4 * U::LANES);
    for input in &float_inputs() {
        arithmetic(u, input);
        shuffles(u, input);
    }
    for first in (0..=u16::MAX).step_by(U::LANES) {
        widening(u, from_fn(|i| first.wrapping_add(i as u16)));
    }
    for values in narrowing_inputs().chunks_exact(U::LANES) {
        narrowing(u, values);
    }
}

#[inline(always)]
fn arithmetic<U: Floats>(u: U, [a, b, c, d]: &[[f32; 16]; 4]) {
    let (va, vb, vc, vd) = (u.load(a), u.load(b), u.load(c), u.load(d));
    same("splat", u.splat(a[0]), &|_| a[0]);
    same("settle", u.settle(va), &|i| a[i]);
    same("add", u.add(va, vb), &|i| a[i] + b[i]);
    same("sub", u.sub(va, vb), &|i| a[i] - b[i]);
    same("mul", u.mul(va, vb), &|i| a[i] * b[i]);
    same("div", u.div(va, vb), &|i| a[i] / b[i]);
    same("min", u.min(va, vb), &|i| if a[i] < b[i] { a[i] } else { b[i] });
    same("max", u.max(va, vb), &|i| if a[i] > b[i] { a[i] } else { b[i] });
    same("abs", u.abs(va), &|i| a[i].abs());
    same("if_less", u.if_less(va, vb, vc, vd), &|i| if a[i] < b[i] { c[i] } else { d[i] });
    same("low_bits_to_exponent", u.low_bits_to_exponent(va), &|i| a[i].to_bits() << 23);

    // The square of 4097 is one more than an `f32` can hold, so this tells one rounding from two.
    let fused = lane::<f32>(bytes_of(&u.mul_add(u.splat(4097.0), u.splat(4097.0), u.splat(-16_785_408.0))), 0) == 1.0;
    same("mul_add", u.mul_add(va, vb, vc), &|i| {
        if fused { rounded_once(a[i], b[i], c[i]) } else { a[i] * b[i] + c[i] }
    });

    let rows = [&a[..U::LANES], &b[..U::LANES], &c[..U::LANES], &d[..U::LANES]];
    if modest(&rows) {
        near_sum("sum", u.sum(va), rows[0]);
        for (sum, row) in u.sum4([va, vb, vc, vd]).into_iter().zip(rows) {
            near_sum("sum4", sum, row);
        }
    }
    if rows[0].iter().any(|x| x.is_nan()) {
        assert!(u.sum(va).is_nan());
    } else {
        assert_eq!(u.greatest(va), rows[0].iter().copied().fold(f32::NEG_INFINITY, f32::max));
    }
}

/// Whether no order of addition could overflow.
fn modest(rows: &[&[f32]]) -> bool {
    rows.concat().iter().all(|x| x.abs() < 1e37)
}

#[inline(always)]
fn shuffles<U: Floats>(u: U, rows: &[[f32; 16]; 4]) {
    let (all, n) = (rows.as_flattened(), U::LANES);
    let unaligned = u.load(&all[1..]);
    same("load", unaligned, &|i| all[1 + i]);
    let mut stored = [7.0_f32; 18];
    u.store(unaligned, &mut stored[1..]);
    same("store", stored, &|i| if (1..=n).contains(&i) { all[i] } else { 7.0 });
    for (half, pair) in u.load_pairs(&all[..(n / 4 - 1) * 7 + 8], 7).into_iter().enumerate() {
        same("load_pairs", pair, &|i| all[i / 4 * 7 + 4 * half + i % 4]);
    }
    same("load_quads", u.load_quads(&all[..(n / 4 - 1) * 7 + 4], 7), &|i| all[i / 4 * 7 + i % 4]);
    let bytes: [f32; 16 * 9] = from_fn(|i| i as f32);
    let words = u.load_rows::<2>(cast_slice(&bytes[..(n - 1) * 9 + 8]), 4 * 9);
    same("load_rows", words, &|i| bytes[i % n * 9 + i / n]);
    for (odd, lanes) in u.unzip(unaligned, u.load(&all[2..])).into_iter().enumerate() {
        same("unzip", lanes, &|i| all[1 + i / 2 % 2 + (i & !3) + i % 2 * 2 + odd]);
    }
    same("swap_pairs", u.swap_pairs(unaligned), &|i| all[1 + (i ^ 1)]);
    let transposed = u.transpose_quads([u.load(&rows[0]), u.load(&rows[1]), u.load(&rows[2]), u.load(&rows[3])]);
    same("transpose_quads", transposed, &|i| rows[i % 4][i % n / 4 * 4 + i / n]);
}

#[inline(always)]
fn widening<U: Floats>(u: U, words: [u16; 16]) {
    let (bytes, low) = (cast_slice(&words[..U::LANES]), words.map(|word| word as u8));
    same("load_f16", u.load_f16(bytes), &|i| f16_to_f32(words[i]));
    same("load_bf16", u.load_bf16(bytes), &|i| bf16_to_f32(words[i]));
    same("load_i8", u.load_i8(&low[..U::LANES]), &|i| f32::from(low[i] as i8));
    let pairs = words.map(|word| u32::from(word) | u32::from(!word) << 16);
    let half = |i: usize| if i < U::LANES { words[i] } else { !words[i - U::LANES] };
    same("split_f16", u.split_f16(u.load(&pairs)), &|i| f16_to_f32(half(i)));
    same("split_bf16", u.split_bf16(u.load(&pairs)), &|i| bf16_to_f32(half(i)));
    same("splat_f16", u.splat_f16(words[0]), &|_| f16_to_f32(words[0]));
}

/// Special values, and the ties between halves and between bfloat16s with the numbers on either side of them.
fn narrowing_inputs() -> Vec<f32> {
    let ties = (0..u16::MAX).step_by(3).flat_map(|word| {
        [f32::midpoint(f16_to_f32(word), f16_to_f32(word + 1)), f32::from_bits(u32::from(word) << 16 | 0x8000)]
    });
    // Rounding these NaNs as numbers would give an infinity or a zero.
    let nans = [0x7f80_0001, 0xff80_0001, 0x7fff_ffff, 0xffff_ffff].map(f32::from_bits);
    let special = float_inputs().into_iter().flatten().flatten();
    nans.into_iter().chain(special).chain(ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()])).collect()
}

#[inline(always)]
fn narrowing<U: Floats>(u: U, values: &[f32]) {
    let (mut halves, mut brains) = ([0x55; 36], [0x55; 36]);
    u.store_f16(u.load(values), &mut halves);
    u.store_bf16(u.load(values), &mut brains);
    check_narrowed("store_f16", &halves, values, f32_to_f16, f16_to_f32);
    check_narrowed("store_bf16", &brains, values, f32_to_bf16, bf16_to_f32);
}

#[inline(never)]
fn check_narrowed(name: &str, got: &[u8], values: &[f32], narrow: fn(f32) -> u16, widen: fn(u16) -> f32) {
    let got: [f32; 18] = from_fn(|i| widen(lane(got, i)));
    same(name, got, &|i| widen(values.get(i).map_or(0x5555, |&value| narrow(value))));
}
