//! Reusable, cache-line-aligned working memory whose allocation may fail.

use crate::trail::Trail;
use crate::{Error, Result};
use bytemuck::{Pod, Zeroable};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line([f32; Line::FLOATS]);

impl Line {
    const FLOATS: usize = 16;
}

// SAFETY: a line is 64 bytes of floats, with no padding.
unsafe impl Zeroable for Line {}
// SAFETY: as above.
unsafe impl Pod for Line {}

/// Working memory. It grows to the largest request and keeps whatever was last written.
#[derive(Default)]
pub struct Scratch {
    lines: Vec<Line>,
    pub(crate) trail: Trail,
}

impl Scratch {
    /// Buffers of the given lengths, each starting on a cache line. Cast them with `bytemuck` for other types.
    #[inline]
    pub(crate) fn floats<const N: usize>(&mut self, lens: [usize; N]) -> Result<[&mut [f32]; N]> {
        let lines = lens.iter().fold(0_usize, |lines, len| lines.saturating_add(len.div_ceil(Line::FLOATS)));
        if lines > self.lines.len() {
            self.grow(lines)?;
        }
        let mut rest: &mut [f32] = bytemuck::cast_slice_mut(&mut self.lines);
        Ok(lens.map(|len| {
            let (buffer, after) = std::mem::take(&mut rest).split_at_mut(len.next_multiple_of(Line::FLOATS));
            rest = after;
            &mut buffer[..len]
        }))
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(&*self.lines)
    }

    #[cold]
    fn grow(&mut self, lines: usize) -> Result {
        // The old contents are not needed, and freeing them first lowers the peak.
        self.lines = Vec::new();
        self.lines.try_reserve_exact(lines).map_err(|_| Error::OutOfMemory(lines.saturating_mul(size_of::<Line>())))?;
        self.lines.resize(lines, Line::zeroed());
        Ok(())
    }
}
