//! The dot form for weights that are multiplied as floats.

use crate::product::{DotKernel, Layout, MicroKernel, Rounding, Rows, SPAN, Streams};
use crate::tuning::Tuning;
use crate::weights::four;
use crate::{enter, inlined, tile};
use bytemuck::bytes_of;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, prefetch};

/// With four streams, three columns fill sixteen registers, and six fill those of AVX-512. An 8-bit weight takes more.
const fn most_columns<T: Isa>(weight_bytes: usize) -> usize {
    if T::Floats::LANES == 16 && weight_bytes > 1 { 6 } else { 3 }
}

/// Widens float weights in registers, and multiplies them along the rows.
pub struct FloatDots<T>(pub T);

impl<T: Isa> MicroKernel for FloatDots<T> {
    fn layout(&self, dtype: DType) -> Option<Layout> {
        let served = matches!(dtype, DType::F32 | DType::F16 | DType::BF16 | DType::F8_E4M3 | DType::F8_E5M2);
        served.then_some(Layout::dot("float-dots", Rounding::None, most_columns::<T>(dtype.block_bytes()), SPAN))
    }

    fn encode(&self, dtype: DType, x: &[f32], record: &mut [f32]) {
        if dtype.block_bytes() > 1 {
            return super::copy_padded(x, record);
        }
        // The order in which `widen_bytes` gives the weights.
        let lanes = T::Ints::LANES;
        for (at, to) in record.iter_mut().enumerate() {
            *to = x.get(at - at % (4 * lanes) + at % (2 * lanes) * 2 + at / (2 * lanes) % 2).copied().unwrap_or(0.0);
        }
    }
}

impl<T: Isa> DotKernel for FloatDots<T> {
    fn multiply(&self, dtype: DType, rows: Rows, streams: Streams, x: &[f32], out: &mut [f32]) {
        let (isa, s, ints) = (self.0, self.0.floats(), self.0.ints());
        macro_rules! lines {
            ($s:ident, $size:literal, $v:literal, |$from:ident| $load:expr) => {{
                let (load, out) = (inlined!(|$from: &[u8]| $load), &mut *out);
                match out.len() / (Streams::COUNT * streams.len) {
                    1 => enter!(
                        isa,
                        dot_lines::<_, $size, $v, 1, { if $v == 1 { 2 } else { 1 } }>($s, rows, streams, x, out, load)
                    ),
                    2 => enter!(isa, dot_lines::<_, $size, $v, 2, 1>($s, rows, streams, x, out, load)),
                    count if const { most_columns::<T>($size) > 3 } && count > 3 => match count {
                        4 => enter!(isa, dot_lines::<_, $size, $v, 4, 1>($s, rows, streams, x, out, load)),
                        5 => enter!(isa, dot_lines::<_, $size, $v, 5, 1>($s, rows, streams, x, out, load)),
                        _ => enter!(isa, dot_lines::<_, $size, $v, 6, 1>($s, rows, streams, x, out, load)),
                    },
                    _ => enter!(isa, dot_lines::<_, $size, $v, 3, 1>($s, rows, streams, x, out, load)),
                }
            }};
        }
        match dtype {
            DType::F32 => lines!(s, 4, 1, |from| [s.load(from)]),
            DType::F16 => lines!(s, 2, 1, |from| [s.load_f16(from)]),
            DType::BF16 => lines!(s, 2, 1, |from| [s.load_bf16(from)]),
            DType::F8_E4M3 => {
                lines!(ints, 1, 4, |from| widen_bytes::<_, true>(ints, from));
                for sum in out {
                    *sum *= 256.0;
                }
            }
            DType::F8_E5M2 => lines!(ints, 1, 4, |from| widen_bytes::<_, false>(ints, from)),
            _ => unreachable!(),
        }
    }
}

/// Widens a vector of 8-bit floats, first its even bytes and then its odd ones: E5M2, or a 256th of E4M3.
#[inline(always)]
fn widen_bytes<S: Ints, const E4M3: bool>(s: S, from: &[u8]) -> [S::F; 4] {
    let widen = inlined!(|tops| {
        // An E5M2 byte is the top of an IEEE half. An E4M3 one needs a bit put in after its sign, which must be set only
        // for a NaN. Nothing else carries into it.
        let moved = s.sar16(tops, 1);
        let carried = s.and(s.add16(moved, s.splat32(0x80_0080)), s.splat32(0x4000_4000));
        let halves = if E4M3 { s.xor(moved, carried) } else { tops };
        [s.load_f16(bytes_of(&halves)), s.load_f16(&bytes_of(&halves)[2 * S::LANES..])]
    });
    let bytes = s.load_ints(from);
    let (even, odd) = (widen(s.shl16(bytes, 8)), widen(s.and(bytes, s.splat32(0xff00_ff00))));
    [even[0], even[1], odd[0], odd[1]]
}

/// A cache line of each stream at a step, times `N` columns that are padded with zeros. `SIZE` is a weight's, and
/// `load` widens `V` vectors of them. Each product is summed in `CHAINS` parts, so that enough multiply-adds are in flight.
#[inline(always)]
fn dot_lines<S: Floats, const SIZE: usize, const V: usize, const N: usize, const CHAINS: usize>(
    s: S,
    rows: Rows,
    streams: Streams,
    x: &[f32],
    out: &mut [f32],
    load: impl Fn(&[u8]) -> [S::F; V],
) {
    let ahead = Tuning::current().stream_ahead;
    let (line, len, mut columns) = (64 / SIZE, rows.depth * SIZE, [x; N]);
    for n in 0..N {
        columns[n] = &x[n * (x.len() / N)..][..x.len() / N];
    }
    let add_line = inlined!(|sums: &mut [[[S::F; 4]; CHAINS]; N], lines: [&[u8; 64]; 4], at: usize| {
        let mut parts = columns;
        for n in 0..N {
            parts[n] = &columns[n][at * line..][..line];
        }
        for step in 0..line / (V * S::LANES) {
            let mut x = [[s.splat(0.0); V]; N];
            for n in 0..N {
                x[n] = tile::load(s, &parts[n][step * V * S::LANES..]);
            }
            for i in 0..4 {
                let weights = load(&lines[i][step * V * S::LANES * SIZE..]);
                for v in 0..V {
                    let vector = step * V + v;
                    for n in 0..N {
                        let sum = &mut sums[n][vector % CHAINS][i];
                        *sum = s.settle(s.mul_add(weights[v], x[n][v], *sum));
                    }
                }
            }
        }
    });
    for row in 0..streams.len {
        // A line is too little work to choose its own lead.
        let (offsets, ahead) = (streams.offsets(rows, row), streams.lead(rows, row, ahead).at(len / 2));
        let parts = four!(|i| rows.bytes[offsets[i]..][..len].as_chunks::<64>());
        let mut sums = [[[s.splat(0.0); 4]; CHAINS]; N];
        for at in 0..len / 64 {
            let lines = four!(|i| &parts[i].0[at]);
            four!(|i| prefetch(lines[i], ahead));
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
