//! Reading and writing the bytes of packed weights as if they lay in a file's order.

use crate::error::Result;
use crate::threads::{Pool, PoolOptions, Step};
use ggml_fat_formats::DType;
use ggml_fat_kernels::Kernels;
use ggml_fat_kernels::product::Packing;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

/// The bytes that are worth starting a thread for, and that it packs at a time.
const TASK_BYTES: usize = 1 << 20;

/// Converts the rows of one tensor. Offsets count its bytes, which a strip has as many of in either order.
pub struct Packer {
    kernels: &'static dyn Kernels,
    packing: Packing,
}

impl Packer {
    /// Whether the tier packs matrices of a type and shape.
    #[inline]
    pub fn packs(kernels: &dyn Kernels, dtype: DType, [depth, rows]: [usize; 2]) -> bool {
        kernels.strip_rows(dtype, depth).is_some_and(|strip| rows.is_multiple_of(strip))
    }

    /// For rows of `depth` elements, if the tier packs such.
    pub fn new(kernels: &'static dyn Kernels, dtype: DType, depth: usize) -> Option<Self> {
        Some(Self { kernels, packing: kernels.packing(dtype, depth)? })
    }

    /// A range as the part of a strip that it starts with, its whole strips, and the part that it ends with.
    fn cut(&self, Range { start, end }: Range<usize>) -> [Range<usize>; 3] {
        let strip = self.packing.strip_bytes();
        let first = start.next_multiple_of(strip).min(end);
        let last = (end - end % strip).max(first);
        [start..first, first..last, last..end]
    }

    /// The strip that holds a byte, unpacked, after its place.
    fn strip_at(&self, packed: &[u8], offset: usize) -> (Range<usize>, Vec<u8>) {
        let len = self.packing.strip_bytes();
        let (place, mut plain) = (offset - offset % len..offset - offset % len + len, vec![0; len]);
        self.kernels.unpack(&self.packing, &packed[place.clone()], &mut plain);
        (place, plain)
    }

    /// Fills `plain` with the tensor's bytes from `offset` on.
    pub fn read(&self, packed: &[u8], offset: usize, plain: &mut [u8]) {
        let [head, whole, tail] = self.cut(offset..offset + plain.len());
        self.kernels.unpack(
            &self.packing,
            &packed[whole.clone()],
            &mut plain[whole.start - offset..whole.end - offset],
        );
        for part in [head, tail].into_iter().filter(|part| !part.is_empty()) {
            let (place, strip) = self.strip_at(packed, part.start);
            plain[part.start - offset..][..part.len()]
                .copy_from_slice(&strip[part.start - place.start..][..part.len()]);
        }
    }

    /// Makes `plain` the tensor's bytes from `offset` on, on as many threads as that is worth. `used` hears of each large
    /// piece of it as soon as that is no longer needed.
    pub fn write(&self, packed: &mut [u8], offset: usize, plain: &[u8], used: &(dyn Fn(&[u8]) + Sync)) -> Result {
        let [head, whole, tail] = self.cut(offset..offset + plain.len());
        for part in [head, tail].into_iter().filter(|part| !part.is_empty()) {
            let (place, mut strip) = self.strip_at(packed, part.start);
            strip[part.start - place.start..][..part.len()]
                .copy_from_slice(&plain[part.start - offset..][..part.len()]);
            self.kernels.pack(&self.packing, &strip, &mut packed[place]);
        }
        let len = TASK_BYTES.next_multiple_of(self.packing.strip_bytes());
        let from = plain[whole.start - offset..whole.end - offset].chunks(len);
        let tasks: Vec<_> = from.zip(packed[whole].chunks_mut(len).map(Mutex::new)).collect();
        let pool = Pool::new(PoolOptions { threads: tasks.len().max(1), ..PoolOptions::default() });
        pool.with_team(pool.capacity(), false, |team, _| {
            team.run(Step { threads: team.threads().min(tasks.len()), tasks: tasks.len() }, &|task, _| {
                let (from, to) = &tasks[task];
                self.kernels.pack(&self.packing, from, &mut to.lock().unwrap_or_else(PoisonError::into_inner));
                used(from);
                Ok(())
            })
        })
    }
}
