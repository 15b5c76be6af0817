//! [`Ints`].

use crate::lanes::{Bytes, integer_inputs, lane, near_sum, same};
use bytemuck::bytes_of;
use ggml_fat_formats::float::bf16_to_f32;
use ggml_fat_simd::{Ints, Multiply};
use std::array::from_fn;

#[inline(always)]
pub fn check<U: Ints>(u: U) {
    assert_eq!(size_of::<U::I>(), 4 * U::LANES);
    for (round, input) in integer_inputs().iter().enumerate() {
        bytes(u, input);
        shifts(u, input, round as i32);
        integers(u, input);
        bfloats(u, input);
    }
}

#[inline(always)]
fn bytes<U: Ints>(u: U, [a, b, ..]: &[Bytes; 4]) {
    let (va, vb, indices) = (u.load_ints(a), u.load_ints(b), b.map(|byte| byte % 16));
    same("and", u.and(va, vb), &|i| a[i] & b[i]);
    same("or", u.or(va, vb), &|i| a[i] | b[i]);
    same("xor", u.xor(va, vb), &|i| a[i] ^ b[i]);
    same("add8", u.add8(va, vb), &|i| a[i].wrapping_add(b[i]));
    same("sub8", u.sub8(va, vb), &|i| a[i].wrapping_sub(b[i]));
    same("lookup8", u.lookup8(va, u.load_ints(&indices)), &|i| a[i / 16 * 16 + usize::from(indices[i])]);
    same("repeat_quad", u.repeat_quad(&a[..16]), &|i| a[i % 16]);
}

#[inline(always)]
fn shifts<U: Ints>(u: U, [a, ..]: &[Bytes; 4], round: i32) {
    let (va, short, long) = (u.load_ints(a), round % 16, round % 32);
    let (from, to) = (round as usize % 8, round as usize / 8 % 8);
    for width in 1..=(8 - from.max(to)).min(7) {
        same("bits8", u.bits8(va, from, width, to), &|i| (a[i] >> from & ((1 << width) - 1)) << to);
    }
    same("shl16", u.shl16(va, short), &|i| lane::<u16>(a, i) << short);
    same("shr16", u.shr16(va, short), &|i| lane::<u16>(a, i) >> short);
    same("sar16", u.sar16(va, short), &|i| lane::<i16>(a, i) >> short);
    same("shl32", u.shl32(va, long), &|i| lane::<u32>(a, i) << long);
    same("shr32", u.shr32(va, long), &|i| lane::<u32>(a, i) >> long);
    same("sar32", u.sar32(va, long), &|i| lane::<i32>(a, i) >> long);
}

#[inline(always)]
fn integers<U: Ints>(u: U, input @ [a, b, c, _]: &[Bytes; 4]) {
    let (va, vb, vc) = (u.load_ints(a), u.load_ints(b), u.load_ints(c));
    same("load_ints", u.load_ints(&input.as_flattened()[1..]), &|i| input.as_flattened()[1 + i]);
    let mut stored = [7_u8; 66];
    u.store_ints(va, &mut stored[1..]);
    same("store_ints", stored, &|i| if (1..=4 * U::LANES).contains(&i) { a[i - 1] } else { 7 });
    same("splat32", u.splat32(lane(a, 0)), &|i| a[i % 4]);
    same("splat8", u.splat8(a[0]), &|_| a[0]);
    same("pin", u.pin(va), &|i| a[i]);
    same("add16", u.add16(va, vb), &|i| lane::<u16>(a, i).wrapping_add(lane(b, i)));
    same("add32", u.add32(va, vb), &|i| lane::<u32>(a, i).wrapping_add(lane(b, i)));
    same("to_floats", u.to_floats(va), &|i| lane::<i32>(a, i) as f32);

    let words = |i: usize| i64::from(lane::<i16>(a, i)) * i64::from(lane::<i16>(b, i));
    same("mul_words", u.mul_words(va, vb), &|i| (words(2 * i) + words(2 * i + 1)) as i32);
    let added = |i: usize| lane::<i32>(c, i).wrapping_add((words(2 * i) + words(2 * i + 1)) as i32);
    same("add_word_pairs", u.add_word_pairs(vc, va, vb), &added);
    if U::MULTIPLY == Multiply::ByteQuads {
        // The square of 4097 is one more than an `f32` can hold.
        same("fused_mul_add", u.fused_mul_add(u.splat(4097.0), u.splat(4097.0), u.splat(-16_785_408.0)), &|_| 1.0_f32);
    }
    let pair = |i: usize| (2 * i..2 * i + 2).map(|j| i32::from(a[j]) * i32::from(b[j] as i8)).sum::<i32>();
    same("mul_byte_pairs", u.mul_byte_pairs(va, vb), &|i| pair(i).clamp(-32768, 32767) as i16);
    let quad = |i: usize| lane::<i32>(c, i).wrapping_add(pair(2 * i) + pair(2 * i + 1));
    same("add_byte_quads", u.add_byte_quads(vc, va, vb), &quad);
    same("lookup128", u.lookup128(input.as_flattened(), vc), &|i| input.as_flattened()[usize::from(c[i] % 128)]);
    let picked = u.if_any8(va, u.splat32(0x8011_0100), vb, vc);
    same("if_any8", picked, &|i| if a[i] & [0, 1, 0x11, 0x80][i % 4] == 0 { c[i] } else { b[i] });
    let x = b.map(|byte| (byte as i8).max(-127));
    let signed = |i: usize| (4 * i..4 * i + 4).map(|j| i32::from(a[j] as i8) * i32::from(x[j])).sum::<i32>();
    let quads = u.add_signed_quads(vc, va, u.load_ints(&x));
    same("add_signed_quads", quads, &|i| lane::<i32>(c, i).wrapping_add(signed(i)));
}

#[inline(always)]
fn bfloats<U: Ints>(u: U, input: &[Bytes; 4]) {
    // Signs and fractions are kept, and exponents brought to where nothing overflows or is subnormal.
    let [a, b, c]: [[u16; 32]; 3] = from_fn(|n| from_fn(|i| lane::<u16>(&input[n], i) & 0x83ff | 0x3c00));
    let sums: [f32; 16] = from_fn(|i| bf16_to_f32(c[i]));
    let got = u.add_bf16_pairs(u.load(&sums), u.load_ints(&a), u.load_ints(&b));
    let product = |i: usize| bf16_to_f32(a[i]) * bf16_to_f32(b[i]);
    for i in 0..U::LANES {
        near_sum("add_bf16_pairs", lane(bytes_of(&got), i), &[sums[i], product(2 * i), product(2 * i + 1)]);
    }
}
