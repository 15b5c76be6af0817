//! Letting whichever task finishes a piece of work last carry on with it, so that no thread waits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

#[derive(Default)]
#[repr(align(128))]
struct Done(AtomicU64);

/// How much of each of several pieces of work is done. A finished one starts again at nothing, so nobody has to clear them.
#[derive(Clone)]
pub struct Countdowns(Arc<[Done]>);

impl Countdowns {
    pub fn new(count: usize) -> Self {
        Self((0..count).map(|_| Done::default()).collect())
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Notes that `amount` more of a piece's `total` is done. If that was the last, the caller may read all that the
    /// others wrote.
    pub fn finishes(&self, piece: usize, amount: u64, total: u64) -> bool {
        let done = &self.0[piece].0;
        amount == total || (done.fetch_add(amount, AcqRel) + amount == total && done.swap(0, Relaxed) == total)
    }
}
