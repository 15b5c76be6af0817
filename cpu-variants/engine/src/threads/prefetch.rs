//! Putting a worker's waits to use. Each token takes it to the same rows of the same weights in the same order, so while
//! it waits for a step it fetches the rows that came next the last time.

use ggml_fat_kernels::product::Streams;

/// The most that is fetched of each stream: together, half of the smallest level 2 cache.
const MOST_BYTES: usize = 32 << 10;
/// More products than any model has.
const MOST_STOPS: usize = 4096;

/// Runs of memory of one length, which may have been freed since.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    pub starts: [usize; Streams::COUNT],
    pub len: usize,
}

impl Runs {
    /// The start of one long run, in consecutive parts.
    pub fn whole(start: usize, len: usize) -> Self {
        let len = (len / Streams::COUNT).min(MOST_BYTES);
        Self { starts: std::array::from_fn(|part| start + part * len), len }
    }

    /// Asks for the line of each that is `offset` bytes in.
    #[inline]
    pub fn fetch(&self, offset: usize) {
        let nowhere: &[u8] = &[];
        for start in self.starts {
            ggml_fat_kernels::prefetch(nowhere, (start + offset).wrapping_sub(nowhere.as_ptr().addr()));
        }
    }
}

/// The products that one thread has begun, in order: the address of each one's weights, and its first rows there.
#[derive(Default)]
pub struct Prefetcher {
    stops: Vec<(usize, Runs)>,
    next: usize,
    /// A stop that is still to be entered. That waits until the thread has nothing else to do.
    latest: Option<(usize, Runs)>,
    ahead: Runs,
    fetched: usize,
}

impl Prefetcher {
    /// Notes where the thread has begun a product.
    pub fn begin(&mut self, weights: usize, runs: Runs) {
        self.latest = Some((weights, Runs { len: runs.len.min(MOST_BYTES), ..runs }));
    }

    /// Fetches a few more lines, unless all have been.
    #[inline]
    pub fn advance(&mut self) -> bool {
        if let Some(stop) = self.latest.take() {
            self.enter(stop);
        }
        let more = self.fetched < self.ahead.len;
        if more {
            self.ahead.fetch(self.fetched);
            self.fetched += 64;
        }
        more
    }

    fn enter(&mut self, stop: (usize, Runs)) {
        let count = self.stops.len();
        if let Some(index) = (self.next..count).chain(0..self.next).find(|&index| self.stops[index].0 == stop.0) {
            (self.stops[index], self.next) = (stop, index + 1);
        } else if count < MOST_STOPS && self.stops.try_reserve(MOST_STOPS - count).is_ok() {
            self.stops.insert(self.next, stop);
            self.next += 1;
        } else {
            return *self = Self::default();
        }
        (self.ahead, self.fetched) = (self.stops[self.next % self.stops.len()].1, 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rows_that_came_next_last_time_are_fetched_once() {
        let mut prefetcher = Prefetcher::default();
        let mut visit = |weights: usize| {
            prefetcher.begin(weights, Runs { starts: [weights; 4], len: 64 * weights });
            std::iter::repeat_with(|| prefetcher.advance()).take_while(|&more| more).count()
        };
        // The second token leaves out a product, and the third has a new one.
        assert_eq!([1, 2, 3, 1, 3, 1, 2, 9, 3, 1, 2].map(&mut visit), [1, 1, 1, 2, 1, 2, 3, 3, 1, 2, 9]);
    }
}
