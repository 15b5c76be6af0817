//! A task's keys or values, a tile at a time, in the form in which the kernels multiply them.

use super::division::{Division, Task};
use super::problem::{Problem, Query};
use crate::error::{Error, Result};
use crate::tasks::Context;
use crate::tensors::Tensor;
use bytemuck::{cast_slice, cast_slice_mut};
use ggml_fat_formats::DType;
use ggml_fat_kernels::attention::{
    Form, HALVES_STEP, KEY_GROUP, KEY_STEP, Operand, ROW_STEP, Rows, TILE, fetch, has_blocks,
};
use std::ops::Range;

/// The keys or the values.
pub struct Cache<'a> {
    tensor: &'a Tensor<'a>,
    /// The list of rows, and the task's batch in it.
    list: Option<(&'a Tensor<'a>, usize)>,
    pub form: Form,
    /// Whether two keys share a row of the buffer.
    paired: bool,
    /// The lanes in a row of the buffer, and those from one row to the next.
    pub lanes: usize,
    stride: usize,
    /// The bytes in a row of the tensor.
    row: usize,
    /// How many heads of each key the task reads, if they are adjacent, and so are the keys.
    dense_heads: Option<usize>,
    /// The query heads for each head here, and the task's batch here.
    sharing: usize,
    batch: usize,
    /// The keys that were loaded, and their rows if those were left in the tensor.
    loaded: Range<usize>,
    in_place: Option<&'a [u8]>,
    buffer: &'a mut [f32],
    steps: &'a mut [f32],
    /// Room for rows that are gathered before they are rounded, and for the rounding.
    staging: &'a mut [u8],
    work: &'a mut [f32],
}

impl<'a> Cache<'a> {
    /// The keys and the values, which still need their [memory](Self::lend).
    ///
    /// Upstream rounds the queries to 8 bits for quantised keys, which loses far more than words do. For others it may
    /// round nothing, so neither do we.
    pub fn both(problem: &'a Problem, division: &Division, task: &Task, context: &Context) -> [Self; 2] {
        let (k, v, direct) = (problem.k, problem.v, division.few && problem.key_rows.is_none());
        let lone = direct && 2 * division.group_queries <= context.kernels.strip();
        let form = |t: &Tensor, may_round: bool| match t.dtype {
            _ if !t.has_packed_rows() => Form::Singles,
            dtype if lone && has_blocks(dtype) => Form::Stored(dtype),
            dtype if may_round && context.kernels.takes_words(dtype, t.ne[0]) => Form::Words,
            // With few queries, widening halves for each team of them costs less than storing them widened.
            DType::F16 if direct && (t.ne[0] | t.nb[1]).is_multiple_of(HALVES_STEP) => Form::Halves,
            _ => Form::Singles,
        };
        let (key_form, key_lanes) = match form(k, true) {
            Form::Halves if lone => (Form::Stored(DType::F16), k.ne[0]),
            Form::Words => (Form::Words, k.ne[0] / 2),
            other => (other, k.ne[0].next_multiple_of(4)),
        };
        let value_form = form(v, key_form == Form::Words);
        let new = |tensor: &'a Tensor, form, lanes: usize, paired| {
            let (row, heads) = (tensor.dtype.row_bytes(tensor.ne[0]), tensor.ne[2]);
            let together = task.len == heads * division.width && [tensor.nb[1], tensor.nb[2]] == [heads * row, row];
            let dense_heads = if tensor.nb[1] == row { Some(1) } else { together.then_some(heads) };
            Self {
                tensor,
                list: problem.key_rows.map(|list| (list, task.first.batch)),
                form,
                paired,
                lanes,
                // An odd number of cache lines, so that a column is spread over all the cache's sets.
                stride: 16 * (lanes.div_ceil(16) | 1),
                row,
                dense_heads: dense_heads.filter(|_| direct),
                sharing: problem.q.ne[2] / heads,
                batch: task.first.batch / (problem.q.ne[3] / tensor.ne[3]),
                loaded: 0..0,
                in_place: None,
                buffer: &mut [],
                steps: &mut [],
                staging: &mut [],
                work: &mut [],
            }
        };
        let value_lanes = v.ne[0].next_multiple_of(ROW_STEP);
        [new(k, key_form, key_lanes, false), new(v, value_form, value_lanes, value_form == Form::Words)]
    }

    /// The floats of the buffer, the steps, the staging room and the work, for tiles of so many keys.
    fn parts(&self, tile: usize) -> [usize; 4] {
        let (len, buffer) = (self.tensor.ne[0], tile * self.stride / (1 + usize::from(self.paired)));
        let rounding = [buffer, TILE + KEY_STEP, (tile * self.row).next_multiple_of(64) / 4, tile * len / 16];
        if self.form == Form::Words { rounding } else { [buffer, 0, 0, 0] }
    }

    /// The floats that [`lend`](Self::lend) needs.
    pub fn memory(&self, tile: usize) -> usize {
        self.parts(tile).iter().sum()
    }

    pub fn lend(&mut self, tile: usize, mut memory: &'a mut [f32]) {
        let [buffer, steps, staging, work] =
            self.parts(tile).map(|len| memory.split_off_mut(..len).unwrap_or_default());
        if self.form != Form::Words && !self.tensor.ne[0].is_multiple_of(ROW_STEP) {
            buffer.fill(0.0);
        }
        (self.buffer, self.steps, self.staging, self.work) = (buffer, steps, cast_slice_mut(staging), work);
    }

    /// The start of a row of the head that a query uses.
    fn place(&self, row: usize, query: Query) -> [usize; 4] {
        [0, row, query.head / self.sharing, self.batch]
    }

    /// The row that holds a key, unless it is padding.
    fn row(&self, key: usize) -> Result<Option<usize>> {
        let Some((list, batch)) = self.list else { return Ok(Some(key)) };
        let (index, len) = (list.get_integer([key, batch, 0, 0]), self.tensor.ne[1]);
        if index >= len as i64 { Err(Error::OutOfRange { index, len }) } else { Ok(usize::try_from(index).ok()) }
    }

    /// Asks for the rows of some keys, or returns memory that the kernels should ask for. Where the heads are adjacent,
    /// each asks for its share of all, so that memory is read in order.
    pub fn ahead(&self, keys: Range<usize>, query: Query) -> &'a [u8] {
        let (tensor, [_, _, head, batch]) = (self.tensor, self.place(0, query));
        match self.dense_heads {
            _ if keys.is_empty() => {}
            Some(heads) => {
                let size = keys.len() * self.row;
                let (plane, part) = if heads == 1 { (head, 0) } else { (0, head) };
                return tensor.bytes(tensor.offset([0, keys.start, plane, batch]) + part * size, size);
            }
            None if self.list.is_none() => {
                if let Some(Rows { bytes, stride, count, .. }) = self.rows(keys, query) {
                    (0..count).for_each(|key| fetch(&bytes[key * stride..][..self.row]));
                }
            }
            None => {
                keys.flat_map(|key| self.row(key)).flatten().for_each(|row| tensor.fetch_row([0, row, head, batch]));
            }
        }
        &[]
    }

    /// The rows of some keys where they lie, if they are all there and equally spaced. Their bytes may go on.
    pub fn rows(&self, keys: Range<usize>, query: Query) -> Option<Rows<'a>> {
        let tensor @ &Tensor { dtype, ne: [len, rows, ..], nb: [_, stride, ..], .. } = self.tensor;
        (self.list.is_none() && tensor.has_packed_rows() && keys.end <= rows).then(|| {
            let (start, size) = (tensor.offset(self.place(keys.start, query)), (keys.len() - 1) * stride + self.row);
            // A whole quad after the last row spares a panel's filling a copy, and keeps the length whole lanes.
            let spare = if start + size + 16 <= tensor.extent() { 16 } else { 0 };
            Rows { dtype, bytes: tensor.bytes(start, size + spare), len, stride, count: keys.len(), ahead: &[] }
        })
    }

    /// Makes a tile ready. With `widened`, nothing stays in place. It may take a part off `ahead`, and ask for that.
    pub fn load(
        &mut self,
        keys: Range<usize>,
        query: Query,
        widened: bool,
        ahead: &mut &[u8],
        context: &Context,
    ) -> Result {
        let (tensor, len, count) = (self.tensor, self.tensor.ne[0], keys.len());
        let padded = |step: usize| keys.start..keys.start + count.next_multiple_of(step);
        self.loaded = keys.clone();
        self.in_place = match self.form {
            Form::Halves if !widened => self.rows(padded(KEY_GROUP), query).map(|rows| rows.bytes),
            Form::Stored(_) if !widened => self.rows(keys.clone(), query).map(|rows| rows.bytes),
            _ => None,
        };
        // Preparing a tile waits for its own loads and stores, so more requests would hold it up.
        let mut part = || ahead.split_off(..ahead.len() / 8).unwrap_or_default();
        if self.form == Form::Words {
            let rows = if let Some(rows) = self.rows(padded(KEY_STEP), query) {
                rows
            } else {
                let (stride, count) = (self.row, padded(KEY_STEP).len());
                self.staging.fill(0);
                for (index, key) in keys.enumerate() {
                    if let Some(row) = self.row(key)? {
                        let from = tensor.bytes(tensor.offset(self.place(row, query)), stride);
                        self.staging[index * stride..][..stride].copy_from_slice(from);
                    }
                }
                Rows { dtype: tensor.dtype, bytes: self.staging, len, stride, count, ahead: &[] }
            };
            context.kernels.round_rows(
                Rows { ahead: part(), ..rows },
                self.paired,
                self.buffer,
                self.stride,
                self.steps,
                self.work,
            );
        } else if self.in_place.is_none() {
            self.buffer[count * self.stride..padded(KEY_GROUP).len() * self.stride].fill(0.0);
            if let Some(rows) = self.rows(keys.clone(), query) {
                context.kernels.widen_rows(Rows { ahead: part(), ..rows }, self.buffer, self.stride);
                return Ok(());
            }
            for (index, key) in keys.enumerate() {
                let at = self.row(key)?.map(|row| self.place(row, query));
                let to = &mut self.buffer[index * self.stride..][..len];
                match at {
                    Some(at) => context.read(tensor, at, to),
                    None => to.fill(0.0),
                }
            }
        }
        Ok(())
    }

    /// The keys from `first` on, which starts a group of those that were loaded.
    pub fn operand<'b>(&'b self, first: usize, ahead: &'b [u8]) -> Operand<'b> {
        let (skipped, lanes) = (first - self.loaded.start, self.lanes);
        if let Some(bytes) = self.in_place {
            let stride = self.tensor.nb[1];
            return Operand { form: self.form, bytes: &bytes[skipped * stride..], lanes, stride, steps: &[], ahead };
        }
        let (form, steps) =
            if self.form == Form::Words { (Form::Words, &self.steps[skipped..]) } else { (Form::Singles, &[][..]) };
        let bytes = cast_slice(&self.buffer[skipped * self.stride / (1 + usize::from(self.paired))..]);
        Operand { form, bytes, lanes, stride: 4 * self.stride, steps, ahead }
    }

    /// Zeroes the widened values that are not finite, as the hidden cells of a reused cache may be. `found` hears the
    /// key, the column and the value of each.
    pub fn scrub(&mut self, mut found: impl FnMut(usize, usize, f32)) {
        for (key, row) in self.loaded.clone().zip(self.buffer.chunks_exact_mut(self.stride)) {
            if !all_finite(&row[..self.lanes]) {
                for (column, value) in row[..self.lanes].iter_mut().enumerate().filter(|(_, value)| !value.is_finite())
                {
                    found(key, column, std::mem::take(value));
                }
            }
        }
    }
}

/// Whether no value is infinite or NaN. The loop has no branches.
#[inline]
pub fn all_finite(values: &[f32]) -> bool {
    values.iter().fold(true, |all, value| all & (value.abs() < f32::INFINITY))
}
