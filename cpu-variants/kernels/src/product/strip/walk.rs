//! Going through strips and their spans, and asking for memory on the way.

use super::record::Record;
use crate::product::{SPAN, StripColumn, Strips};
use crate::tile::{self, Sums};
use crate::weights::Format;
use crate::weights::coding::{GROUP, STRIP};
use ggml_fat_simd::{Floats, prefetch};

/// One span of each column.
pub type Records<'a, const NR: usize> = [&'a Record; NR];

/// One span of a strip.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    /// Its packed bytes start these.
    pub bytes: &'a [u8],
    /// What was decoded from those.
    pub panel: &'a [f32],
    pub groups: usize,
}

/// Asks for memory as the work goes by, at whatever distance between requests covers it.
pub struct Pace {
    address: usize,
    step: usize,
}

impl Pace {
    #[inline(always)]
    pub fn advance(&mut self, requests: usize) {
        let nowhere: &[u8] = &[];
        for _ in 0..requests {
            prefetch(nowhere, self.address.wrapping_sub(nowhere.as_ptr().addr()));
            self.address = self.address.wrapping_add(self.step);
        }
    }
}

/// Does [`StripKernel::multiply`](crate::product::StripKernel::multiply). `decode` makes a span's panel, which is
/// `panel_len` long. `add` adds the span to the sums, and advances its pace once for each cache line of it.
#[inline(always)]
pub fn walk<S: Floats, F: Format, const NR: usize>(
    s: S,
    Strips { bytes, depth, ahead, panels, are_decoded }: Strips,
    columns: &mut [StripColumn; NR],
    panel_len: usize,
    decode: impl Fn(&[u8], &mut [f32]),
    add: impl Fn(Span, Records<NR>, &mut Pace, &mut Sums<S, STRIP, NR>),
) {
    let (rows, spans) = (STRIP * S::LANES, depth.div_ceil(SPAN));
    let mut records: [&[Record]; NR] = [&[]; NR];
    for n in 0..NR {
        records[n] = &columns[n].records.as_chunks().0.as_chunks().0[..spans];
    }
    // Without a vector on the stack, the optimiser does not align it, and each spill would lie across two cache lines.
    std::hint::black_box(&mut s.splat(0.0));
    let mut pace = Pace { address: ahead.address, step: (64 * ahead.len).div_ceil(bytes.len()) };
    let (mut jump, mut at, step) = (ahead.jump, 0, if panels.len() > panel_len { panel_len } else { 0 });
    for (index, strip) in bytes.chunks_exact(rows * F::CODES.row_bytes(depth)).enumerate() {
        let mut sums = [[s.splat(0.0); STRIP]; NR];
        // Each column's results lie far from the last one's, where the hardware would not look.
        for column in &*columns {
            for line in (0..4 * rows).step_by(64) {
                prefetch(column.out, 4 * index * rows + line);
            }
        }
        for span in 0..spans {
            if pace.address >= jump[0] {
                (pace.address, jump[0]) = (jump[1].wrapping_add(pace.address - jump[0]), usize::MAX);
            }
            let (bytes, panel) = (&strip[span * rows * F::BYTES..], &mut panels[at..][..panel_len]);
            if !are_decoded {
                decode(bytes, panel);
            }
            let mut these = [&records[0][span]; NR];
            for n in 0..NR {
                these[n] = &records[n][span];
            }
            add(Span { bytes, panel, groups: (depth / GROUP - 8 * span).min(8) }, these, &mut pace, &mut sums);
            at += step;
        }
        for n in 0..NR {
            tile::store(s, sums[n], &mut columns[n].out[index * rows..]);
        }
    }
}
