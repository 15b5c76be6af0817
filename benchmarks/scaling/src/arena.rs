//! Memory for tensors, handed out as ggml's allocator does: a result takes the first gap that dead ones have left.

use ggml_fat_engine::Tensor;
use ggml_fat_formats::DType;
use std::ops::Range;

/// Memory that is never given back to the system.
pub struct Arena {
    start: *mut u8,
    len: usize,
    /// In order.
    taken: Vec<Range<usize>>,
}

impl Arena {
    /// So many zeros.
    pub fn new(len: usize) -> Self {
        let memory = vec![0_u8; len + 64].leak();
        Self { start: memory.as_mut_ptr().wrapping_add(memory.as_ptr().align_offset(64)), len, taken: Vec::new() }
    }

    /// A contiguous tensor at an offset, whatever else lies there.
    pub fn at(&self, offset: usize, dtype: DType, ne: [usize; 4]) -> Tensor {
        let (data, nb) = (self.start.wrapping_add(offset).cast(), Tensor::packed_strides(dtype, ne));
        // SAFETY: the memory lives for ever, and the view is checked against it before it is used.
        let tensor = unsafe { Tensor::new(data, dtype, ne.map(|len| len as i64), nb) }.unwrap();
        assert!(offset + tensor.extent() <= self.len, "the arena is full");
        tensor
    }

    /// A contiguous tensor in the first gap that holds it.
    pub fn take(&mut self, dtype: DType, ne: [usize; 4]) -> Tensor {
        let (len, mut start) = ((dtype.row_bytes(ne[0]) * ne[1] * ne[2] * ne[3]).next_multiple_of(64), 0);
        let too_soon = |next: &&Range<usize>| (start + len > next.start).then(|| start = next.end).is_some();
        let index = self.taken.iter().take_while(too_soon).count();
        self.taken.insert(index, start..start + len);
        self.at(start, dtype, ne)
    }

    /// Lets later tensors have this one's memory.
    pub fn free(&mut self, tensor: &Tensor) {
        self.taken.retain(|range| self.start.addr() + range.start != tensor.address());
    }

    /// Every byte. No graph may be computed on it meanwhile.
    pub fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the memory lives for ever, and only a graph that is being computed reaches it in another way.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    /// The same for one of its tensors.
    pub fn bytes_of(&mut self, tensor: &Tensor) -> &mut [u8] {
        let offset = tensor.address() - self.start.addr();
        &mut self.bytes()[offset..][..tensor.extent()]
    }

    /// A contiguous tensor that is filled with copies of `pattern`.
    pub fn filled(&mut self, dtype: DType, ne: [usize; 4], pattern: &[u8]) -> Tensor {
        let tensor = self.take(dtype, ne);
        for chunk in self.bytes_of(&tensor).chunks_mut(pattern.len()) {
            chunk.copy_from_slice(&pattern[..chunk.len()]);
        }
        tensor
    }

    /// A contiguous tensor of values up to `size` in magnitude, which repeat only after many rows.
    pub fn noise(&mut self, dtype: DType, ne: [usize; 4], size: f32) -> Tensor {
        let mut state = self.taken.len() as u32;
        let next = |_| {
            state = state.wrapping_mul(747_796_405).wrapping_add(2_891_336_453);
            size * ((state ^ state >> 15).wrapping_mul(277_803_737) as i32 as f32 / i32::MAX as f32)
        };
        let period = 256 * if dtype.is_quantized() { 131 } else { 4099 };
        let values: Vec<f32> = (0..period.min(ne.iter().product())).map(next).collect();
        let mut pattern = vec![0; dtype.row_bytes(values.len())];
        dtype.quantize(&values, &mut pattern);
        self.filled(dtype, ne, &pattern)
    }
}
