//! Filling a panel: each row is decoded into staging memory, and that is transposed word by word.

use super::column::{split_codes, unsigned_codes};
use super::plan::{Elements, Form, Plan, RowLayout, as_used};
use super::{MR, Rows, SPAN};
use crate::weights::{Format, Spare, four, span_at, with_format};
use crate::{enter, inlined, row};
use ggml_fat_simd::{Eight, Floats, Isa};

pub fn fill<T: Isa>(isa: T, plan: &Plan, rows: Rows, count: usize, staging: &mut [f32], panel: &mut [f32]) {
    let (dtype, row_len, depth) = (plan.dtype, plan.row_len(), rows.depth.min(SPAN));
    let (used, unused) = staging[..plan.panel_len()].split_at_mut(count * row_len);
    // Stale words could be subnormal, which would slow the lanes beside them.
    unused.fill(0.0);
    let words = if plan.is_integer() {
        with_format!(dtype, F => enter!(isa, stage::<_, F>(isa.eight(), rows, used)), unreachable!());
        row_len
    } else {
        let len = dtype.row_bytes(depth);
        for (row, to) in used.chunks_exact_mut(row_len).enumerate() {
            let from = &rows.bytes[row * rows.stride..][..len];
            if plan.elements == Elements::Bf16 {
                let (to, padding) = bytemuck::cast_slice_mut(to).split_at_mut(len);
                to.copy_from_slice(from);
                padding.fill(0);
            } else {
                row::decode(isa, dtype, from, &mut to[..depth]);
            }
        }
        (depth * row_len).div_ceil(SPAN)
    };
    if plan.elements == Elements::Floats {
        enter!(isa, transpose(isa.floats(), staging, row_len, words, panel));
    } else {
        enter!(isa, transpose(isa.ints(), staging, row_len, words, panel));
    }
}

#[inline(always)]
fn stage<E: Eight, F: Format>(e: E, rows: Rows, staging: &mut [f32]) {
    let shape = const { as_used(E::MULTIPLY, F::SHAPE, Form::Tile) };
    let layout = RowLayout::new(Elements::for_shape(E::MULTIPLY, shape, Form::Tile), shape);
    let (mut spare, mut early) = (Spare::new(), <[F::Early; 4]>::default());
    let count = staging.len() / layout.len;
    for (row, to) in staging.chunks_exact_mut(layout.len).enumerate() {
        if size_of::<F::Early>() > 0 && row % early.len() == 0 {
            for (row, early) in (row..count).zip(&mut early) {
                *early = F::early(e, &rows.bytes[row * rows.stride..][..F::BYTES]);
            }
        }
        let (span, early) = (span_at::<F>(rows.bytes, row * rows.stride, &mut spare), &early[row % early.len()]);
        let head = F::head(e, span);
        for half in 0..=usize::from(shape.halves) {
            let (scales, multiples) = (&mut to[layout.scales + 8 * half..], head.multiples[half]);
            if shape.factored {
                e.store_ints(e.or(e.and(multiples, e.splat32(0xffff)), e.shl32(multiples, 16)), scales);
                to[layout.unit] = bytemuck::cast::<_, [f32; 8]>(head.unit)[0];
            } else {
                e.store(head.scales[half], scales);
            }
            if shape.biased {
                e.store(head.biases[half], &mut to[layout.biases + 8 * half..]);
            }
        }
        F::codes(e, span, early, &head, inlined!(|v, codes| store_codes::<E, F>(e, codes, v, to)));
    }
}

#[inline(always)]
fn store_codes<E: Eight, F: Format>(e: E, codes: E::I, v: usize, to: &mut [f32]) {
    if const { matches!(Elements::for_shape(E::MULTIPLY, F::SHAPE, Form::Tile), Elements::Words) } {
        let [even, odd] = split_codes(e, F::SHAPE, codes);
        e.store_ints(even, &mut to[16 * v..]);
        e.store_ints(odd, &mut to[16 * v + 8..]);
    } else {
        e.store_ints(unsigned_codes(e, F::SHAPE, codes), &mut to[8 * v..]);
    }
}

/// Moves at least the first `words` of each staged row into the lanes. `row_len` is a multiple of four.
#[inline(always)]
fn transpose<S: Floats>(s: S, staging: &[f32], row_len: usize, words: usize, panel: &mut [f32]) {
    let (lanes, row_len) = (S::LANES, usize::from(row_len as u16));
    for (quad, to) in panel.chunks_exact_mut(4 * MR * lanes).take(words.div_ceil(4)).enumerate() {
        let from = &staging[4 * quad..][..(MR * lanes - 1) * row_len + 4];
        for m in 0..MR {
            let moved = s.transpose_quads(four!(|i| s.load_quads(&from[(m * lanes + i) * row_len..], 4 * row_len)));
            for i in 0..4 {
                s.store(moved[i], &mut to[(i * MR + m) * lanes..]);
            }
        }
    }
}
