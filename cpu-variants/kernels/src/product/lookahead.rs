//! Prefetching weights at an even pace, so that memory and arithmetic work at the same time.

use ggml_fat_simd::prefetch_far;

const LINE: usize = 64;
/// Progress is counted in these parts of a line.
const PARTS: isize = 1 << 16;
/// The pieces are asked for in so many runs, side by side, which draws more from memory than one does.
const RUNS: usize = 4;

/// Weights that later panels will be filled from: pieces of equal length, an equal distance apart.
///
/// They are asked for in step with the work that comes before, which is counted in *units*.
#[derive(Clone, Copy)]
pub struct Lookahead<'a> {
    bytes: &'a [u8],
    len: usize,
    stride: usize,
    /// The bytes from one run to the next.
    apart: usize,
    /// The pieces of a run after the present one.
    later: usize,
    /// The next offset to ask for, and the present piece's end.
    at: usize,
    end: usize,
    /// The parts of a line that each unit earns, and those that are earned and not yet asked for.
    rate: isize,
    due: isize,
}

impl<'a> Lookahead<'a> {
    /// The units in multiplying a whole panel by one column.
    pub const COLUMN_UNITS: usize = 256;
    /// The units in filling a panel.
    pub const FILL_UNITS: usize = 3 * Self::COLUMN_UNITS;

    /// `count` pieces of `len` bytes from the start of `bytes`, spread over so many `units`. They need not lie in `bytes`.
    #[inline]
    pub fn new(bytes: &'a [u8], [len, stride, count]: [usize; 3], units: usize) -> Self {
        // A piece may start anywhere in a line.
        let (len, count) = (len + LINE - 1, count.div_ceil(RUNS));
        let rate = ((count * len.div_ceil(LINE)) as f32 * PARTS as f32 / units as f32) as isize + 1;
        Self {
            bytes,
            len,
            stride,
            apart: count * stride,
            later: count.saturating_sub(1),
            at: 0,
            end: len,
            rate,
            due: 0,
        }
    }

    /// One that asks for nothing.
    #[inline]
    pub fn idle() -> Self {
        Self { rate: 0, ..Self::new(&[], [0; 3], 1) }
    }

    /// Whether so many `units` earn more lines than a core can ask for at once.
    #[inline(always)]
    pub fn is_burst(&self, units: usize) -> bool {
        self.rate * units as isize > 2 * PARTS
    }

    /// Says that `units` of work are about to be done.
    #[inline(always)]
    pub fn advance(&mut self, units: usize) {
        self.due += self.rate * units as isize;
        if self.due <= 0 {
            return;
        }
        let (mut due, mut at) = (self.due, self.at);
        while due > 0 {
            if at >= self.end {
                if self.later == 0 {
                    (self.rate, due) = (0, 0);
                    break;
                }
                (self.later, self.end) = (self.later - 1, self.end + self.stride);
                at = self.end - self.len;
            }
            for run in 0..RUNS {
                prefetch_far(self.bytes, at + run * self.apart);
            }
            (due, at) = (due - PARTS, at + LINE);
        }
        (self.due, self.at) = (due, at);
    }
}
