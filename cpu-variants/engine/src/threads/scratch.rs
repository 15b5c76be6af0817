//! Reusable, cache-line-aligned working memory whose allocation may fail.

use super::prefetch::Prefetcher;
use crate::error::{Error, Result};
use bytemuck::{Pod, Zeroable};
use std::any::Any;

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
pub struct Buffer {
    lines: Vec<Line>,
}

impl Buffer {
    /// Buffers of the given lengths, each starting on a cache line. Cast them with `bytemuck` for other types.
    #[inline]
    pub fn floats<const N: usize>(&mut self, lens: [usize; N]) -> Result<[&mut [f32]; N]> {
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

    /// The first `len` floats, as they were last written.
    #[inline]
    pub fn written(&self, len: usize) -> &[f32] {
        &bytemuck::cast_slice(&self.lines)[..len]
    }

    pub fn bytes(&self) -> usize {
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

/// One value of each type that has been asked for. The layers above keep their lists here, so that those are allocated once.
#[derive(Default)]
pub struct Stash(Vec<Box<dyn Any + Send>>);

impl Stash {
    /// Takes out the value of a type, or makes one.
    #[inline]
    #[allow(clippy::unnecessary_box_returns, reason = "the box goes back in")]
    pub fn take<T: Any + Default>(&mut self) -> Box<T> {
        let found = self.0.iter().rposition(|value| value.is::<T>());
        found.and_then(|index| self.0.swap_remove(index).downcast().ok()).unwrap_or_default()
    }

    #[inline]
    pub fn put(&mut self, value: Box<impl Any + Send>) {
        self.0.push(value);
    }
}

/// What one worker keeps between its tasks.
#[derive(Default)]
pub struct Scratch {
    buffer: Buffer,
    stash: Stash,
    pub(crate) prefetcher: Prefetcher,
}

impl Scratch {
    /// See [`Buffer::floats`].
    #[inline]
    pub(crate) fn floats<const N: usize>(&mut self, lens: [usize; N]) -> Result<[&mut [f32]; N]> {
        self.buffer.floats(lens)
    }

    /// Lends the worker's own value of a type, as its last user left it.
    #[inline]
    pub(crate) fn with<T: Any + Default + Send, R>(&mut self, work: impl FnOnce(&mut T, &mut Self) -> R) -> R {
        let mut value = self.stash.take::<T>();
        let outcome = work(&mut value, self);
        self.stash.put(value);
        outcome
    }
}
