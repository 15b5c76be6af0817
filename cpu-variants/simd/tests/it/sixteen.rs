//! [`Sixteen`].

use crate::lanes::{Bytes, integer_inputs, lane, same};
use ggml_fat_formats::float::f16_to_f32;
use ggml_fat_simd::{Isa, Sixteen};
use std::array::from_fn;

#[inline(always)]
fn block_halves<U: Sixteen, const BLOCK: usize>(u: U, input: &[Bytes; 4]) {
    let blocks = &input.as_flattened()[1..][..7 * BLOCK + 2];
    same("block_halves", u.block_halves::<BLOCK>(blocks), &|i| {
        f16_to_f32(lane(&blocks[BLOCK * (i / 8 * 4 + i % 4)..], 0))
    });
}

pub fn check(isa: impl Isa<Ints: Sixteen>) {
    #[inline(always)]
    fn primitives<U: Sixteen>(u: U, input @ [a, b, ..]: &[Bytes; 4]) {
        same("join_halves", u.join_halves(&a[32..], &b[1..33]), &|i| if i < 32 { a[32 + i] } else { b[i - 31] });
        let each: [u32; 4] = from_fn(|i| u32::from(b[i] % 32));
        same("shr_quads", u.shr_quads(u.load_ints(a), each), &|i| lane::<u32>(a, i) >> each[i / 4]);
        let placed = u.place8(u.load_ints(a), u.load_ints(b), [Some(3), None, Some(0), Some(0)]);
        same("place8", placed, &|i| if i % 4 == 1 { a[i] } else { b[if i % 4 == 0 { i + 3 } else { i / 4 * 4 }] });
        same("flags8", u.flags8(lane(a, 0)), &|i| (a[i / 8] >> (i % 8) & 1) * 0xff);
        // Halves of whole numbers have every tie, and the last vector has any bits.
        let x: [f32; 64] =
            from_fn(|i| if i < 48 { f32::from(lane::<i16>(a, i / 2) >> (6 + i % 2)) / 2.0 } else { lane(b, i - 48) });
        let nearest = |i: usize| i32::try_from(x[i].round_ties_even() as i64).ok().filter(|_| !x[i].is_nan());
        same("nearest_bytes", u.nearest_bytes(bytemuck::cast(x)), &|i| {
            nearest(i).map_or(-128, |n| n.clamp(-128, 127) as i8)
        });
        block_halves::<U, 18>(u, input);
        block_halves::<U, 24>(u, input);
        block_halves::<U, 34>(u, input);
    }
    for input in &integer_inputs() {
        isa.run(
            #[inline(always)]
            || primitives(isa.ints(), input),
        );
    }
}
