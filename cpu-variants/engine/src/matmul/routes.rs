//! Sorting the columns of `MUL_MAT_ID` by their experts. Every thread waits for this.

use crate::{Error, Result, Tensor, require};
use std::ops::Range;

/// Each route is its expert, its token and its slot in one word, and they are in order.
pub struct Routes {
    words: Vec<usize>,
    /// The lowest bits of the token and of the expert.
    token_bit: u32,
    expert_bit: u32,
}

fn zeros(len: usize) -> Result<Vec<usize>> {
    let mut words = Vec::new();
    words.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(len.saturating_mul(size_of::<usize>())))?;
    words.resize(len, 0);
    Ok(words)
}

impl Routes {
    /// Reads a matrix of `I32` ids. `unrouted` hears the slot and the token of each that is -1.
    pub fn sorted(ids: &Tensor, experts: usize, unrouted: impl Fn([usize; 2])) -> Result<Self> {
        let [used, tokens, ..] = ids.ne;
        let [slot_bits, token_bits, expert_bits] = [used, tokens, experts].map(|len| len.next_power_of_two().ilog2());
        require(slot_bits + token_bits + expert_bits < usize::BITS, "fewer experts")?;
        let (mut words, mut count, expert_bit) = (zeros(ids.len())?, 0, slot_bits + token_bits);
        for token in 0..tokens {
            for slot in 0..used {
                let id: i32 = ids.get([slot, token, 0, 0]);
                match usize::try_from(id) {
                    Ok(expert) if expert < experts => {
                        words[count] = expert << expert_bit | token << slot_bits | slot;
                        count += 1;
                    }
                    _ if id == -1 => unrouted([slot, token]),
                    _ => return Err(Error::OutOfRange { index: id.into(), len: experts }),
                }
            }
        }
        words.truncate(count);
        if count < experts {
            words.sort_unstable();
        } else {
            let (mut next, mut sorted, mut start) = (zeros(experts)?, zeros(count)?, 0);
            for word in &*words {
                next[word >> expert_bit] += 1;
            }
            for next in &mut next {
                start += std::mem::replace(next, start);
            }
            for word in words {
                sorted[next[word >> expert_bit]] = word;
                next[word >> expert_bit] += 1;
            }
            words = sorted;
        }
        Ok(Self { words, token_bit: slot_bits, expert_bit })
    }

    /// The slot and the token of a route.
    pub fn place(&self, index: usize) -> [usize; 2] {
        let word = self.words[index] % (1 << self.expert_bit);
        [word % (1 << self.token_bit), word >> self.token_bit]
    }

    /// Each expert that is used, with its routes.
    pub fn by_expert(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let runs = self.words.chunk_by(|a, b| a >> self.expert_bit == b >> self.expert_bit);
        runs.scan(0, |end, run| {
            *end += run.len();
            Some((run[0] >> self.expert_bit, *end - run.len()..*end))
        })
    }
}
