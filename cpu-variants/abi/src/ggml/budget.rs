//! Whether there is memory to pack a model.
//!
//! Weights that stay mapped can be dropped and read again, and packed ones cannot. A host asks about one tensor at a time,
//! so a model's size is taken from the model files that the process has open, and from what has been asked so far.

use ggml_fat_platform::{model_memory, ram};
use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// The share of the available memory that a model may take. Its caches and activations need the rest.
const SHARE: f64 = 0.75;
/// Reading the system's figures for every tensor would slow the load.
const FRESH: Duration = Duration::from_secs(1);

/// What the system said, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub available: usize,
    pub open_models: usize,
}

impl Room {
    pub fn now() -> Self {
        Self { available: ram::available(), open_models: model_memory::open_bytes(*b"GGUF") }
    }
}

#[derive(Default)]
struct Tally {
    room: Option<(Instant, Room)>,
    /// By name, since a host may place a model several times to see how it fits.
    tensors: BTreeMap<[u8; 64], usize>,
    bytes: usize,
}

/// The weights that a host means to pack, and has not yet allocated.
#[derive(Default)]
pub(super) struct Budget(Mutex<Tally>);

impl Budget {
    /// Counts a tensor in, if the model fits with it.
    pub fn admits(&self, name: [u8; 64], bytes: usize, measure: impl FnOnce() -> Room) -> bool {
        let tally = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        tally.room.take_if(|(time, _)| time.elapsed() > FRESH);
        let (_, room) = *tally.room.get_or_insert_with(|| (Instant::now(), measure()));
        let total = tally.bytes + bytes - tally.tensors.get(&name).unwrap_or(&0);
        let fits = total.max(room.open_models) as f64 <= room.available as f64 * SHARE;
        if fits {
            tally.tensors.insert(name, bytes);
            tally.bytes = total;
        }
        fits
    }

    /// Starts afresh. What has been allocated shows in the system's figures.
    pub fn allocated(&self) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Tally::default();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_is_packed_only_while_it_leaves_room() {
        let room = |open_models| move || Room { available: 1000, open_models };
        let budget = Budget::default();
        let admitted = [(1, 400), (2, 300), (1, 400), (3, 100), (4, 50)];
        let admitted = admitted.map(|(name, bytes)| budget.admits([name; 64], bytes, room(0)));
        assert_eq!(admitted, [true, true, true, false, true]);
        budget.allocated();
        assert!(budget.admits([3; 64], 100, room(700)));
        assert!(!Budget::default().admits([1; 64], 10, room(1500)));
    }
}
