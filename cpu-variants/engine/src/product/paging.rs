//! Having the chosen experts read from their file ahead of their use, when a model is larger than memory.
//!
//! Left alone, each thread would stop at each page that is missing, and the disk would see one small read at a time.

use super::operands::Product;
use super::schedule::Schedule;
use crate::tensors::{Storage, Tensor};
use ggml_fat_platform::model_memory::{self, Overflow};
use ggml_fat_platform::ram;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// How often the system is asked what the process has read, and how long after its last read it counts as paging.
const ASKED_EVERY: Duration = Duration::from_millis(20);
const LASTS: Duration = Duration::from_secs(2);
/// Fewer blocks of 512 bytes are some other file's. What the process read as it loaded the model does not count either.
const LEAST_BLOCKS: u64 = 512;

/// What is known of the process's reads from a disk.
#[derive(Default)]
struct Reads {
    /// When they were last counted, and their count.
    counted: Option<(Instant, u64)>,
    /// How long the products have run since the count last grew, if it has grown lately.
    quiet: Option<Duration>,
}

impl Reads {
    fn are_going_on(&mut self, now: Instant, count: impl FnOnce() -> u64) -> bool {
        match self.counted {
            Some((time, _)) if now - time < ASKED_EVERY => {}
            last => {
                let count = count();
                // A pause between requests says nothing of what is in memory.
                let longer = |quiet| Some(quiet + ASKED_EVERY).filter(|&quiet| quiet < LASTS);
                let has_grown = last.is_some_and(|(_, before)| count >= before + LEAST_BLOCKS);
                self.quiet = if has_grown { Some(Duration::ZERO) } else { self.quiet.and_then(longer) };
                self.counted = Some((now, count));
            }
        }
        self.quiet.is_some()
    }
}

/// Whether some `experts` may have to come from a disk. A model that is in memory costs a rare call of the system.
fn may_be_absent(experts: &Tensor) -> bool {
    static READS: Mutex<Reads> = Mutex::new(Reads { counted: None, quiet: None });
    experts.storage == Storage::Weights
        && READS.lock().unwrap_or_else(PoisonError::into_inner).are_going_on(Instant::now(), model_memory::blocks_read)
}

/// The bytes of each expert that a batch uses, or of none if the model is in memory.
fn doubtful<'a>(product: &Product<'a>, schedule: &'a Schedule) -> impl Iterator<Item = &'a [u8]> {
    let is_paging = product.ids.is_some() && may_be_absent(&product.targets[0].weights);
    is_paging.then(|| schedule.parts(product).iter()).into_iter().flatten().map(|part| {
        let experts = &part.target.weights;
        let start = experts.offset([0, 0, part.matrix[0], 0]);
        experts.bytes(start, experts.nb[2].min(experts.extent() - start))
    })
}

/// Starts reading a batch's experts, without waiting for them.
pub fn request(product: &Product, schedule: &Schedule) {
    doubtful(product, schedule).for_each(model_memory::read_ahead);
}

/// Has `multiply` compute a batch, whose experts are requested first.
///
/// A prompt goes through nearly all the experts of each layer in turn. The system keeps what was used last, so it tends to
/// drop what is needed next. Once memory is full, the experts that a prompt had to read are therefore evicted after their
/// use, and the others can stay.
pub fn around<T>(product: &Product, schedule: &Schedule, multiply: impl FnOnce() -> T) -> T {
    let is_prompt = product.columns() >= product.targets[0].weights.ne[2];
    let experts: Vec<_> = doubtful(product, schedule).collect();
    let files = (is_prompt && !experts.is_empty()).then(|| Overflow::of(ram::available())).flatten();
    let absent: Vec<_> =
        experts.iter().filter(|expert| files.as_ref().is_some_and(|files| files.is_absent(expert))).collect();
    experts.iter().copied().for_each(model_memory::read_ahead);
    let result = multiply();
    files.inspect(|files| absent.iter().for_each(|expert| files.evict(expert)));
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn experts_are_requested_only_while_the_process_keeps_reading() {
        let (mut reads, start) = (Reads::default(), Instant::now());
        let mut at = |step: u32, count: u64| reads.are_going_on(start + step * ASKED_EVERY, || count);
        assert!(!at(0, 9000) && !at(1, 9100) && !at(1, 10_000) && at(2, 10_000));
        assert_eq!((3..300).filter(|&step| at(step, 10_000)).count(), 99);
        assert!(at(300, 11_000) && at(100_000, 11_000));
    }
}
