//! Sorting the columns of a routed product by their experts.

use crate::error::{Error, Result, require};
use crate::tensors::Tensor;

/// Each route is its expert, its token and its slot in one word, and they are in order. A single token's experts are
/// each taken alone, in the order of its slots, so that its product has the same parts whichever they are.
#[derive(Default)]
pub struct Routes {
    words: Vec<usize>,
    /// How many go to an expert. The others come last.
    routed: usize,
    /// The lowest bits of the token and of the expert.
    token_bit: u32,
    expert_bit: u32,
    /// Room for sorting.
    unsorted: Vec<usize>,
    next: Vec<usize>,
}

fn fill_with_zeros(words: &mut Vec<usize>, len: usize) -> Result {
    words.clear();
    words.try_reserve_exact(len).map_err(|_| Error::OutOfMemory(len.saturating_mul(size_of::<usize>())))?;
    words.resize(len, 0);
    Ok(())
}

impl Routes {
    pub fn none() -> &'static Self {
        static NONE: Routes = Routes {
            words: Vec::new(),
            routed: 0,
            token_bit: 0,
            expert_bit: 0,
            unsorted: Vec::new(),
            next: Vec::new(),
        };
        &NONE
    }

    /// Whether they are those of a single token, and each goes to an expert.
    #[inline]
    pub fn are_alone(&self) -> bool {
        self.token_bit == self.expert_bit && self.routed == self.words.len()
    }

    /// Reads a matrix of `I32` ids.
    pub fn read(&mut self, ids: &Tensor, experts: usize) -> Result {
        self.sort([ids.ne[0], ids.ne[1], experts], |slot, token| ids.get([slot, token, 0, 0]))
    }

    /// Stands in for ids that are not known yet, with as many different experts as they could name.
    pub fn suppose(&mut self, ids: &Tensor, experts: usize) -> Result {
        self.sort([ids.ne[0], ids.ne[1], experts], |slot, token| ((token * ids.ne[0] + slot) % experts.max(1)) as i32)
    }

    fn sort(&mut self, [slots, tokens, experts]: [usize; 3], id: impl Fn(usize, usize) -> i32) -> Result {
        let [slot_bits, token_bits, expert_bits] =
            [slots, tokens, experts + 1].map(|len| len.next_power_of_two().ilog2());
        require(slot_bits + token_bits + expert_bits < usize::BITS, "fewer experts")?;
        let (count, expert_bit) = (slots * tokens, slot_bits + token_bits);
        (self.routed, self.token_bit, self.expert_bit) = (count, slot_bits, expert_bit);
        fill_with_zeros(&mut self.words, count)?;
        for token in 0..tokens {
            for slot in 0..slots {
                let expert = match id(slot, token) {
                    -1 => experts,
                    id if (id as usize) < experts => id as usize,
                    id => return Err(Error::OutOfRange { index: id.into(), len: experts }),
                };
                self.routed -= usize::from(expert == experts);
                self.words[token * slots + slot] = expert << expert_bit | token << slot_bits | slot;
            }
        }
        if self.are_alone() {
            return Ok(());
        }
        if count < experts {
            self.words.sort_unstable();
            return Ok(());
        }
        fill_with_zeros(&mut self.next, experts + 1)?;
        fill_with_zeros(&mut self.unsorted, count)?;
        self.unsorted.copy_from_slice(&self.words);
        let (next, mut start) = (&mut self.next[..], 0);
        for word in &self.unsorted {
            next[word >> expert_bit] += 1;
        }
        for next in &mut *next {
            start += std::mem::replace(next, start);
        }
        for &word in &self.unsorted {
            self.words[next[word >> expert_bit]] = word;
            next[word >> expert_bit] += 1;
        }
        Ok(())
    }

    /// The slot and the token of a route.
    #[inline]
    pub fn place(&self, index: usize) -> [usize; 2] {
        let word = self.words[index] % (1 << self.expert_bit);
        [word % (1 << self.token_bit), word >> self.token_bit]
    }

    /// The expert of a route, if there is such a route.
    #[inline]
    pub fn expert_of(&self, index: usize) -> Option<usize> {
        Some(self.words.get(index)? >> self.expert_bit)
    }

    /// The expert whose routes start at `first`, and their end.
    #[inline]
    pub fn expert(&self, first: usize) -> Option<(usize, usize)> {
        let words = &self.words[first..self.routed];
        let expert = words.first()? >> self.expert_bit;
        let count = || words.iter().take_while(|&word| word >> self.expert_bit == expert).count();
        Some((expert, first + if self.are_alone() { 1 } else { count() }))
    }

    /// The slot and the token of each id that is -1.
    pub fn unrouted(&self) -> impl ExactSizeIterator<Item = [usize; 2]> {
        (self.routed..self.words.len()).map(|index| self.place(index))
    }
}
