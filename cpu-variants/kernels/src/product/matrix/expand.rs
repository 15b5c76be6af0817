//! Turning weights into the bfloat16s of a panel.

use super::{PANEL_UNITS, PART, WIDTH};
use crate::inlined;
use crate::product::integer::scheme::Scheme;
use crate::product::{Lookahead, Rows};
use crate::weights::{Shape, eight};
use bytemuck::cast;
use ggml_fat_simd::{Multiply, SIDE, Sixteen};

/// The bits of an `f32` that a bfloat16 has.
const HIGH: u32 = 0xffff_0000;
/// Cutting off the other bits loses this share of a value on average, so it is added first. That rounds nearly as well
/// as looking for the nearest does, at no cost.
const LOST: f32 = 0.002_77;
/// A code in the second byte of this float adds its own value to it. That saves converting, and moves a weight by at
/// most a five-hundredth of its scale.
const BASE: f32 = 32768.0;

/// The high halves of both in each word.
#[inline(always)]
fn join<S: Sixteen>(s: S, first: S::F, second: S::F) -> S::F {
    cast(s.place8(cast(second), cast(first), [Some(2), Some(3), None, None]))
}

/// Splits the first `reach` bytes of rows of IEEE halves, exactly. That is whole steps.
#[inline(always)]
pub fn halves<S: Sixteen>(s: S, rows: Rows, reach: usize, panel: &mut [f32], lookahead: &mut Lookahead) {
    let low = inlined!(|a| s.sub(a, cast(s.and(cast(a), s.splat32(HIGH)))));
    for lanes in [0, SIDE] {
        for (step, to) in panel.chunks_exact_mut(2 * PART).enumerate().take(reach / 64) {
            lookahead.advance(PANEL_UNITS / 16);
            let words = s.load_rows::<4>(&rows.bytes[lanes * rows.stride + 64 * step..], rows.stride);
            for quad in 0..2 {
                eight!(|i| {
                    let ([a, b], at) = (s.split_f16(words[2 * quad + i / 4][i % 4]), (8 * quad + i) * WIDTH + lanes);
                    s.store(join(s, a, b), &mut to[at..]);
                    s.store(join(s, low(a), low(b)), &mut to[PART + at..]);
                });
            }
        }
    }
}

/// Fills `steps` from a panel of integer codes.
#[inline(always)]
pub fn codes<S: Sixteen>(s: S, shape: Shape, codes: &[f32], steps: &mut [f32]) {
    const { assert!(matches!(S::MULTIPLY, Multiply::ByteQuads)) };
    let scheme = Scheme::tile(S::MULTIPLY, shape);
    let (shape, row) = (scheme.shape, scheme.row());
    for (g, to) in steps.chunks_exact_mut(PART).enumerate() {
        for lanes in [0, SIDE] {
            let load = inlined!(|at: usize| s.load(&codes[at * WIDTH + lanes..]));
            let factors = inlined!(|group: usize| {
                let mut scale = load(row.scales + group);
                if shape.factored {
                    scale = s.mul(s.to_floats(s.sar32(s.shl32(cast(scale), 16), 16)), load(row.unit));
                }
                let more = inlined!(|a| s.mul(a, s.splat(1.0 + LOST)));
                let bias = if shape.biased { more(load(row.biases + group)) } else { s.splat(0.0) };
                [more(scale), s.fused_mul_add(more(scale), s.splat(-BASE - f32::from(scheme.centre)), bias)]
            });
            let early = factors(g);
            for (half, [scale, offset]) in
                [early, if shape.halves { factors(g + 8) } else { early }].into_iter().enumerate()
            {
                let first = if shape.uniform { 8 * g + 4 * half } else { 8 * (g % 4 * 2 + half) + g / 4 * 4 };
                let words = &codes[first * WIDTH + lanes..][..3 * WIDTH + SIDE];
                let to = &mut to[half * 8 * WIDTH + lanes..][..7 * WIDTH + SIDE];
                let weight = inlined!(|word: usize, byte: usize| {
                    let sources = [None, Some(byte as u8), None, None];
                    let code = s.place8(cast(s.splat(BASE)), s.load_ints(&words[word * WIDTH..]), sources);
                    s.fused_mul_add(cast(code), scale, offset)
                });
                eight!(|pair| {
                    let (word, byte) = (pair / 2, pair % 2 * 2);
                    s.store(join(s, weight(word, byte), weight(word, byte + 1)), &mut to[pair * WIDTH..]);
                });
            }
        }
    }
}
