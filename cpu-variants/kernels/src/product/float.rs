//! Both forms for weights that are multiplied as floats.

use super::dot::AHEAD;
use super::plan::{Elements, Plan};
use super::{BLOCK_PANELS, Block, MR, Rows, SPAN, Streams};
use crate::weights::four;
use crate::{enter, inlined, tile};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, prefetch};

/// With four streams, three columns fill sixteen registers.
pub const DOT_COLUMNS: usize = 3;

pub fn dot<T: Isa>(isa: T, dtype: DType, rows: Rows, streams: Streams, count: usize, x: &[f32], out: &mut [f32]) {
    let s = isa.floats();
    macro_rules! lines {
        ($load:ident, $size:literal) => {{
            let load = inlined!(|from: &[u8]| s.$load(from));
            match count {
                1 => enter!(isa, dot_lines::<_, $size, 1, 2>(s, rows, streams, x, out, load)),
                2 => enter!(isa, dot_lines::<_, $size, 2, 1>(s, rows, streams, x, out, load)),
                _ => enter!(isa, dot_lines::<_, $size, DOT_COLUMNS, 1>(s, rows, streams, x, out, load)),
            }
        }};
    }
    match dtype {
        DType::F32 => lines!(load, 4),
        DType::F16 => lines!(load_f16, 2),
        DType::BF16 => lines!(load_bf16, 2),
        _ => unreachable!(),
    }
}

/// A cache line of each stream at a step, times `N` columns that are padded with zeros. `SIZE` is a weight's. Each
/// product is summed in `CHAINS` parts, so that enough multiply-adds are in flight.
#[inline(always)]
fn dot_lines<S: Floats, const SIZE: usize, const N: usize, const CHAINS: usize>(
    s: S,
    rows: Rows,
    streams: Streams,
    x: &[f32],
    out: &mut [f32],
    load: impl Fn(&[u8]) -> S::F,
) {
    let (line, len, mut columns) = (64 / SIZE, rows.depth * SIZE, [x; N]);
    for n in 0..N {
        columns[n] = &x[n * (x.len() / N)..][..x.len() / N];
    }
    let add_line = inlined!(|sums: &mut [[[S::F; 4]; CHAINS]; N], lines: [&[u8; 64]; 4], at: usize| {
        let mut parts = columns;
        for n in 0..N {
            parts[n] = &columns[n][at * line..][..line];
        }
        for vector in 0..line / S::LANES {
            let mut x = [s.splat(0.0); N];
            for n in 0..N {
                x[n] = s.load(&parts[n][vector * S::LANES..]);
            }
            for i in 0..4 {
                let weights = load(&lines[i][vector * S::LANES * SIZE..]);
                for n in 0..N {
                    let sum = &mut sums[n][vector % CHAINS][i];
                    *sum = s.settle(s.mul_add(weights, x[n], *sum));
                }
            }
        }
    });
    for row in 0..streams.len {
        let offsets = streams.offsets(rows, row);
        let parts = four!(|i| rows.bytes[offsets[i]..][..len].as_chunks::<64>());
        let mut sums = [[[s.splat(0.0); 4]; CHAINS]; N];
        for at in 0..len / 64 {
            let lines = four!(|i| &parts[i].0[at]);
            four!(|i| prefetch(lines[i], AHEAD));
            add_line(&mut sums, lines, at);
        }
        if len % 64 != 0 {
            let mut lines = [[0; 64]; 4];
            for i in 0..4 {
                lines[i][..len % 64].copy_from_slice(parts[i].1);
            }
            add_line(&mut sums, four!(|i| &lines[i]), len / 64);
        }
        for n in 0..N {
            let sums =
                four!(|i| if CHAINS == 1 { sums[n][0][i] } else { s.add(sums[n][0][i], sums[n][CHAINS - 1][i]) });
            streams.store(s.sum4(sums), row, n, out);
        }
    }
}

/// The columns in the widest tile.
pub const fn width<T: Isa>() -> usize {
    if T::REGISTERS == 32 { 12 } else { 6 }
}

pub fn multiply<T: Isa>(isa: T, plan: &Plan, mut block: Block, sums: &mut [f32]) {
    let depth = block.depth;
    macro_rules! tiles {
        ($s:ident, $steps:expr, $record:expr, $add:ident, $sums:expr, $width:literal) => {{
            let (sums, block) = ($sums, &mut block);
            let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32]| {
                run::<_, $width, { $record }>($s, panel, $steps, records, sums, $add);
            });
            enter!(isa, block.tiles([$width, $record, MR * lanes($s), $record * MR * lanes($s)], sums, tile))
        }};
        ($s:ident, $steps:expr, $record:expr, $add:ident) => {{
            let rest = if const { width::<T>() == 12 } {
                tiles!($s, $steps, $record, $add, sums, 12)
            } else {
                tiles!($s, $steps, $record, $add, sums, 6)
            };
            tiles!($s, $steps, $record, $add, tiles!($s, $steps, $record, $add, rest, 4), 1);
        }};
    }
    if T::Ints::BF16 && plan.elements == Elements::Bf16 {
        let s = isa.ints();
        let add = inlined!(|a, b, sum| s.add_bf16_pairs(sum, cast(a), cast(b)));
        tiles!(s, depth.div_ceil(2), SPAN / 2, add);
    } else {
        let s = isa.floats();
        let add = inlined!(|a, b, sum| s.mul_add(a, b, sum));
        tiles!(s, depth, SPAN, add);
    }
}

#[inline(always)]
fn lanes<S: Floats>(_: S) -> usize {
    S::LANES
}

/// One tile: `2 * NR` registers of sums, two of weights and one for a broadcast. `add` is the multiply-add.
#[inline(always)]
fn run<S: Floats, const NR: usize, const RECORD: usize>(
    s: S,
    panel: &[f32],
    steps: usize,
    records: &[f32],
    sums: &mut [f32],
    add: impl Fn(S::F, S::F, S::F) -> S::F,
) {
    let (rows, stride) = (MR * S::LANES, BLOCK_PANELS * MR * S::LANES);
    let (panel, records, steps) = (&panel[..RECORD * rows], &records[..NR * RECORD], steps.min(RECORD));
    let sums = &mut sums[..(NR - 1) * stride + rows];
    let mut held = [[s.splat(0.0); MR]; NR];
    let step = inlined!(|held: &mut tile::Sums<S, MR, NR>, at: usize| {
        let weights: [S::F; MR] = tile::load(s, &panel[at * rows..]);
        for n in 0..NR {
            let x = s.splat(records[n * RECORD + at]);
            for m in 0..MR {
                held[n][m] = s.settle(add(weights[m], x, held[n][m]));
            }
        }
    });
    for quad in 0..steps / 4 {
        // The next tile's records are asked for over the course of this one.
        prefetch(records, 4 * NR * (RECORD + 4 * quad));
        if NR > 4 {
            prefetch(records, 4 * NR * (RECORD + 4 * quad + 2));
        }
        four!(|i| step(&mut held, 4 * (quad % (RECORD / 4)) + i));
    }
    for at in steps - steps % 4..steps {
        step(&mut held, at);
    }
    for n in 0..NR {
        for m in 0..MR {
            let sum = &mut sums[n * stride + m * S::LANES..];
            s.store(s.add(s.load(sum), held[n][m]), sum);
        }
    }
}
