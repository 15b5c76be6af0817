//! The host's memory for results that a fused stage never computes. Its temporary tensors go there first, which costs
//! no page that the nodes would not have touched one by one, and is given back with the host's buffer.

use crate::tensors::Tensor;
use ggml_fat_formats::DType;
use std::ops::Range;

const LINE: usize = 64;

#[derive(Default)]
pub struct Spare {
    /// By address. They may overlap.
    room: Vec<Tensor<'static>>,
    /// The addresses that the stage itself reads or writes.
    busy: Vec<Range<usize>>,
    /// Those of the temporary tensors that are here, each after its number among all of them.
    lent: Vec<(usize, Range<usize>)>,
}

impl Spare {
    /// Takes the memory of some contiguous tensors, less that of the `busy` ones.
    pub fn offer<'a>(
        &mut self,
        room: impl Iterator<Item = Tensor<'static>>,
        busy: impl Iterator<Item = &'a Tensor<'a>>,
    ) {
        self.withdraw();
        self.room.extend(room);
        // An allocator reuses its low addresses most, so their pages are the likeliest to be there already.
        self.room.sort_unstable_by_key(Tensor::address);
        self.busy.extend(busy.map(|tensor| tensor.address()..tensor.address() + tensor.extent()));
    }

    #[inline]
    pub fn withdraw(&mut self) {
        self.room.clear();
        self.busy.clear();
        self.lent.clear();
    }

    /// Room for the temporary tensor of some `number`, if there is any. Those from that number on have ended.
    pub fn lend(&mut self, number: usize, dtype: DType, ne: [usize; 4]) -> Option<Tensor<'static>> {
        self.lent.retain(|(earlier, _)| *earlier < number);
        let taken = || self.busy.iter().chain(self.lent.iter().map(|(_, bytes)| bytes));
        let (bytes, tensor) = self.room.iter().find_map(|room| {
            let mut start = room.address();
            loop {
                start = start.next_multiple_of(LINE);
                let tensor = room.view(start - room.address(), dtype, ne, Tensor::packed_strides(dtype, ne)).ok()?;
                let end = start + tensor.extent();
                match taken().find(|other| other.start < end && start < other.end) {
                    Some(other) => start = other.end,
                    None => return Some((start..end, tensor)),
                }
            }
        })?;
        self.lent.push((number, bytes));
        Some(tensor)
    }

    /// How many temporary tensors are here.
    pub fn tenants(&self) -> usize {
        self.lent.len()
    }
}
