//! The primitives that only [`Neon`] has.

use crate::lanes::{Bytes, float_inputs, integer_inputs, lane, same};
use bytemuck::cast;
use ggml_fat_simd::{Floats, Ints, Neon};
use ggml_fat_tiers::Token;
use std::array::from_fn;

fn dot(a: &[u8], x: &[u8], len: usize) -> i32 {
    (0..len).map(|i| i32::from(a[i] as i8) * i32::from(x[i] as i8)).sum()
}

fn products<T: Token>(s: Neon<T>, [a, x, sums, _]: &[Bytes; 4]) {
    let x = x.map(|byte| (byte as i8).max(-127) as u8);
    let (vx, start) = (s.load_ints(&x), |i| lane::<i32>(sums, i));
    let total = |lanes: [i32; 4]| lanes.into_iter().fold(0, i32::wrapping_add);
    let added = s.add_products(s.load_ints(sums), s.load_ints(a), vx);
    assert_eq!(total(cast(added)), total(from_fn(start)).wrapping_add(dot(a, &x, 16)));
    for (small, a) in [(false, *a), (true, a.map(|byte| (byte as i8).clamp(-32, 32) as u8))] {
        let got = s.add_by_lanes([s.load_ints(sums)], from_fn(|j| [s.load_ints(&a[16 * j..])]), vx, small);
        same("add_by_lanes", got, &|i| {
            start(i).wrapping_add(total(from_fn(|j| dot(&a[16 * j + 4 * i..], &x[4 * j..], 4))))
        });
    }
    if Neon::<T>::MATRIX {
        let got = s.add_matrices(s.load_ints(sums), vx, s.load_ints(a));
        same("add_matrices", got, &|i| start(i).wrapping_add(dot(&a[i % 2 * 8..], &x[i / 2 * 8..], 8)));
    }
    let vectors = from_fn(|n| s.load_ints(&a[16 * n..]));
    same("totals", s.totals(vectors), &|n| total(lane(a, n)));
    same("byte_totals", s.byte_totals(vectors), &|n| dot(&a[16 * n..], &[1; 16], 16));
    let product = |i| lane::<i32>(a, i).wrapping_mul(lane(&x, i)).wrapping_add(start(i));
    same("mul_add32", s.mul_add32(vectors[0], vx, s.load_ints(sums)), &product);
    same("zip32", s.zip32(vectors[0], vx), &|i| lane::<u32>([a, &x][i % 2], i / 2));
    same("zip64", s.zip64(vectors[0], vx), &|i| lane::<u64>([a, &x][i % 2], i / 2));
    same("reload", s.reload(&lane(a, 0)), &|i| a[i]);
}

fn floats<T: Token>(s: Neon<T>, rows: &[[f32; 16]; 4]) {
    let (all, a) = (rows.as_flattened(), &rows[0]);
    same("lanes", s.lanes(s.load(a)), &|i| a[i / 4]);
    same("round_to_bytes", s.round_to_bytes(cast(*a)), &|i| a[i].round_ties_even() as i8);
    let greater = |peak: f32, x: &f32| if x.is_nan() || x.abs() > peak { x.abs() } else { peak };
    let peaks = s.peaks(from_fn(|n| from_fn(|i| s.load(&all[8 * n + 4 * i..]))));
    same("peaks", peaks, &|n| all[8 * n..][..32].iter().fold(0.0, greater));
}

pub fn check<T: Token>(s: Neon<T>) {
    // These are the greatest products.
    let extremes = [[[0x80; 64], [0x81; 64], [0; 64], [0; 64]], [[0x80; 64], [0x7f; 64], [0; 64], [0; 64]]];
    integer_inputs().iter().chain(&extremes).for_each(|input| products(s, input));
    for input in &float_inputs() {
        floats(s, input);
    }
}
