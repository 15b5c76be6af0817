//! How long an idle worker stays awake.
//!
//! Inside a graph the gaps are short, and a worker always spins through those. Beside a GPU the gaps between graphs are
//! longer, but still much shorter than a token, and waking from each would cost a large share of the work that follows.

use std::time::Duration;

/// For each step of `poll`: the spin that outlasts the gaps inside a graph, and the longest gap that is waited out. The
/// default's are 200 us and 2 ms.
const SPIN_PER_POLL: Duration = Duration::from_micros(4);
const WAIT_PER_POLL: Duration = Duration::from_micros(40);
/// So many longer gaps in a row end the waiting. A token has one or two, while the host samples.
const MOST_CREDIT: u8 = 3;

/// What one worker has learnt of the gaps.
#[derive(Clone, Copy)]
pub struct Patience {
    poll: u32,
    credit: u8,
}

impl Patience {
    pub fn new(poll: u32) -> Self {
        Self { poll: poll.min(100), credit: 0 }
    }

    /// How long to spin.
    pub fn spin(self) -> Duration {
        SPIN_PER_POLL * self.poll
    }

    /// How long to stay awake in all. After the spin, the worker offers its core to others as it waits.
    pub fn wait(self) -> Duration {
        if self.credit > 0 { WAIT_PER_POLL * self.poll } else { self.spin() }
    }

    /// Notes how long it was until the next job, awake or asleep.
    pub fn note(&mut self, gap: Duration) {
        if gap > WAIT_PER_POLL * self.poll {
            self.credit = self.credit.saturating_sub(1);
        } else if gap > self.spin() {
            self.credit = MOST_CREDIT.min(self.credit + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn waits(poll: u32, gaps: &[u64]) -> Vec<u128> {
        let mut patience = Patience::new(poll);
        let after = |&gap: &u64| {
            patience.note(Duration::from_micros(gap));
            patience.wait().as_micros()
        };
        gaps.iter().map(after).collect()
    }

    #[test]
    fn a_gpus_turns_are_waited_out_and_longer_gaps_are_slept_through() {
        assert_eq!(waits(50, &[10, 50_000, 100]), [200; 3]);
        assert_eq!(
            waits(50, &[400, 400, 9000, 400, 9000, 10, 9000, 9000]),
            [2000, 2000, 2000, 2000, 2000, 2000, 200, 200]
        );
        assert_eq!(waits(0, &[1, 400]), [0; 2]);
    }
}
