//! Keys and values, as a kernel reads them: in place if it can, else decoded a tile at a time.

use super::division::Division;
use super::problem::{Problem, Query};
use crate::{Context, Error, Result, Tensor};
use bytemuck::cast_slice;
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::{ROW_TYPES, Rows, fetch};
use std::ops::Range;

/// Asks for a row. Those of one head are too far apart for the CPU to guess.
#[inline]
pub fn fetch_row(tensor: &Tensor, at: [usize; 4]) {
    if tensor.has_packed_rows() {
        fetch(tensor.bytes(tensor.offset(at), tensor.dtype.row_bytes(tensor.ne[0])));
    }
}

/// The keys or the values.
pub struct Cache<'a> {
    problem: &'a Problem<'a>,
    tensor: &'a Tensor,
    /// The padded length of a row.
    len: usize,
    /// The floats between decoded rows, unless the kernel reads the tensor itself.
    stride: Option<usize>,
    /// Whether a task reads every head of a token, and they are adjacent.
    dense: bool,
    /// The query heads for each head here, and the task's batch here.
    sharing: usize,
    batch: usize,
}

impl<'a> Cache<'a> {
    pub fn new(problem: &'a Problem, division: &Division, tensor: &'a Tensor, len: usize, batch: usize) -> Self {
        let readable = ROW_TYPES.contains(&tensor.dtype) && tensor.has_packed_rows() && tensor.ne[0] == len;
        // An odd number of cache lines, so that a column is spread over all the cache's sets.
        let stride = (division.panels || problem.key_rows.is_some() || !readable).then(|| 16 * (len.div_ceil(16) | 1));
        let (row, heads) = (tensor.dtype.row_bytes(len), tensor.ne[2]);
        let dense = division.task_groups == heads && tensor.nb[1] == heads * row && (heads == 1 || tensor.nb[2] == row);
        let (sharing, batch) = (problem.q.ne[2] / heads, batch / (problem.q.ne[3] / tensor.ne[3]));
        Self { problem, tensor, len, stride, dense, sharing, batch }
    }

    /// The floats that [`load`](Self::load) needs. They must start as zeros.
    pub fn buffer_len(&self, division: &Division) -> usize {
        self.stride.map_or(0, |stride| division.tile * stride)
    }

    /// The head and the batch that a query uses.
    fn plane(&self, query: Query) -> [usize; 2] {
        [query.head / self.sharing, self.batch]
    }

    /// The row that holds a key; negative for padding.
    fn row(&self, key: usize, query: Query) -> i64 {
        self.problem.key_rows.map_or(key as i64, |list| list.get_integer([key, query.batch, 0, 0]))
    }

    /// Asks for rows that will soon be decoded.
    pub fn fetch(&self, keys: Range<usize>, query: Query) {
        let tensor = self.tensor;
        if self.stride.is_some() {
            let [head, batch] = self.plane(query);
            for row in keys.map(|key| self.row(key, query) as usize).filter(|&row| row < tensor.ne[1]) {
                fetch_row(tensor, [0, row, head, batch]);
            }
        }
    }

    /// Asks for a task's first tile, in the order of memory. Later ones are asked for as the work goes on.
    pub fn start(&self, keys: Range<usize>, query: Query) {
        let tensor = self.tensor;
        if self.dense && self.stride.is_none() {
            fetch(tensor.bytes(tensor.offset([0, keys.start, 0, self.batch]), keys.len() * tensor.nb[1]));
        } else {
            self.fetch(keys, query);
        }
    }

    /// Decodes the rows of some keys into `buffer`, if the kernel needs that.
    pub fn load(&self, keys: Range<usize>, query: Query, buffer: &mut [f32], context: &Context) -> Result {
        let (tensor, Some(stride)) = (self.tensor, self.stride) else { return Ok(()) };
        let [head, batch] = self.plane(query);
        for (index, to) in keys.map(|key| self.row(key, query)).zip(buffer.chunks_exact_mut(stride)) {
            match usize::try_from(index) {
                Ok(row) if row < tensor.ne[1] => context.read(tensor, [0, row, head, batch], &mut to[..tensor.ne[0]]),
                Ok(_) => return Err(Error::OutOfRange { index, len: tensor.ne[1] }),
                Err(_) => to.fill(0.0),
            }
        }
        Ok(())
    }

    /// The rows of keys that were loaded into `buffer`.
    pub fn rows<'b>(&'b self, keys: Range<usize>, query: Query, buffer: &'b [f32]) -> Rows<'b> {
        let (tensor, len) = (self.tensor, self.len);
        if let Some(stride) = self.stride {
            return Rows { dtype: DType::F32, bytes: cast_slice(buffer), len, stride: 4 * stride, ahead: Some(0) };
        }
        let ([head, batch], row, stride) = (self.plane(query), tensor.dtype.row_bytes(len), tensor.nb[1]);
        let bytes = tensor.bytes(tensor.offset([0, keys.start, head, batch]), (keys.len() - 1) * stride + row);
        // Each head asks for its share of the next tile, so that memory is read in order.
        let ahead = self.dense.then(|| keys.len() * stride + head * (keys.len() - 1) * row);
        Rows { dtype: tensor.dtype, bytes, len, stride, ahead }
    }
}
