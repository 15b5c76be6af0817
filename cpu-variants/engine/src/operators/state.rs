//! What the recurrent operators share: the layout of their result, and taking a state through the tokens.
//!
//! Each head of each sequence has a matrix of state, and goes through all its tokens while that is in cache.

use crate::error::{Error, Result, require};
use crate::tasks::{ALL, Context, as_floats, grids, span, try_produce};
use crate::tensors::{At, Output, Tensor, Tiles};
use ggml_fat_formats::DType;
use ggml_fat_kernels::conv::Strided;
use ggml_fat_kernels::row::Tokens;
use std::ops::Range;

/// The tokens that pass all bands of a state before the next ones do.
pub const BLOCK: usize = 32;
/// With fewer tokens, transposing a state into bands and back would cost more than it saves.
const FEWEST_BANDED: usize = 4;
/// Rows are shared among threads in multiples of this, which are whole bands on every tier.
const ROW_STEP: usize = 32;

/// The two parts that a recurrent operator packs into its result.
#[derive(Clone, Copy)]
pub struct Packed<'a> {
    /// `[rows, heads, tokens, sequences]`
    pub outputs: Tensor<'a>,
    /// `[columns * rows, heads, sequences, snapshots]`. Snapshot `n` is the state `n` tokens before the end.
    pub states: Tensor<'a>,
    columns: usize,
}

/// Some rows of one head's state.
pub struct Part<'a> {
    pub head: usize,
    pub sequence: usize,
    pub rows: Range<usize>,
    pub state: &'a mut [f32],
    /// Room for [`Packed::in_bands`].
    room: &'a mut [f32],
    /// Its part of every token's output, and of the snapshots before the last.
    outputs: Option<Output<'a>>,
    snapshots: Option<Output<'a>>,
}

impl Part<'_> {
    /// Where its rows start in a token's values or output.
    pub fn at(&self, token: usize) -> At {
        [self.rows.start, self.head, token, self.sequence]
    }
}

impl<'a> Packed<'a> {
    pub fn new(dst: &Tensor<'a>, outputs: At, columns: usize, snapshots: usize) -> Result<Self> {
        let [rows, heads, _, sequences] = outputs;
        let states = [columns.saturating_mul(rows), heads, sequences, snapshots];
        let view = |offset, ne| dst.view(offset, dst.dtype, ne, Tensor::packed_strides(dst.dtype, ne));
        let outputs = view(0, outputs)?;
        let states = view(outputs.extent(), states)?;
        require(dst.is_contiguous() && outputs.len() + states.len() == dst.len(), "a result of outputs and states")?;
        Ok(Self { outputs, states, columns })
    }

    /// The outputs, and the states.
    pub fn parts(self) -> [Tensor<'a>; 2] {
        [self.outputs, self.states]
    }

    /// Runs `work` for each head and sequence, with buffers of the given lengths. It gets the place of the final state,
    /// which holds the first: the one at `start(head, sequence)` in `first`. If `by_rows`, it may get only some rows.
    ///
    /// With `kept` states, which are aligned `f32`s in the shape of the result's, those are the first, and are updated instead.
    pub fn each_head<'d, const N: usize>(
        &self,
        (dst, kept, context): (Output<'d>, Option<Output<'d>>, &Context),
        (first, start): (&Tensor, impl Fn(usize, usize) -> Result<At> + Sync),
        by_rows: bool,
        lens: [usize; N],
        work: impl Fn(&mut Part, &mut [&mut [f32]; N]) -> Result + Sync,
    ) -> Result {
        let ([rows, heads, tokens, sequences], columns) = (self.outputs.ne, self.columns);
        let first = if kept.is_some() { None } else { Some(as_floats(context, first)?) };
        // A few tokens take one band at a time through its transposes, while that is in the level 1 cache.
        let (few, band) = ((1..=BLOCK).contains(&self.banded_tokens()), context.kernels.band_width([rows, columns]));
        let wants_more =
            |parts: usize| parts * heads * sequences < 6 * context.threads() || (few && rows / parts > band);
        let mut parts = 1;
        while by_rows && rows.is_multiple_of(2 * parts * ROW_STEP) && wants_more(parts) {
            parts *= 2;
        }
        let (rows, size) = (rows / parts, rows / parts * columns);
        let room = if self.banded_tokens() > 0 { size + BLOCK * rows } else { 0 };
        // The one scratch buffer holds the caller's, the room, and a state that cannot be computed where it belongs.
        let total = lens.iter().chain([&room]).map(|len| len.next_multiple_of(16)).sum::<usize>() + size;
        let [outputs, last, earlier] = self.divide(dst)?;
        let (last, state_size) = (kept.unwrap_or(last), [size, 1, 1, ALL]);
        let tiles =
            [Tiles::new(outputs, [rows, 1, ALL, 1]), Tiles::new(last, state_size), Tiles::new(earlier, state_size)];
        let cost = (size + 128).saturating_mul(2 * tokens + 1);
        grids(context, tiles, cost, [total], |[mut outputs, last, mut snapshots], number, [memory]| {
            let (part, head, sequence) = (number % parts, number / parts % heads, number / parts / heads);
            let mut rest = &mut **memory;
            let mut take = |len: usize| &mut rest.split_off_mut(..len.next_multiple_of(16)).unwrap_or_default()[..len];
            let (mut buffers, room, at) = (lens.map(&mut take), take(room), [part * size, head, sequence, 0]);
            let rows = part * rows..(part + 1) * rows;
            let run = |state: &mut [f32]| {
                let (outputs, snapshots) =
                    (outputs.as_mut().map(Output::reborrow), snapshots.as_mut().map(Output::reborrow));
                work(&mut Part { head, sequence, rows, state, room, outputs, snapshots }, &mut buffers)
            };
            let Some(mut last) = last else { return run(&mut []) };
            let Some(first) = &first else { return last.floats_mut(at, size).map_or(Err(Error::Internal), run) };
            try_produce(context, &mut last, at, rest, |state| {
                state.copy_from_slice(&span(first, start(head, sequence)?, (part + 1) * size)[part * size..]);
                run(state)
            })
        })
    }

    /// A result's outputs, its last states, and its earlier snapshots.
    fn divide<'d>(&self, dst: Output<'d>) -> Result<[Output<'d>; 3]> {
        let Self { outputs, states: Tensor { dtype, ne: [size, heads, sequences, snapshots], nb, .. }, .. } = *self;
        dst.views([
            (0, dtype, outputs.ne, outputs.nb),
            (outputs.extent(), dtype, [size, heads, sequences, 1], nb),
            (outputs.extent() + nb[3], dtype, [size, heads, sequences, snapshots - 1], nb),
        ])
    }

    /// How many of the first tokens are best taken [in bands](Self::in_bands). No snapshot falls among them.
    pub fn banded_tokens(&self) -> usize {
        let ([rows, _, tokens, _], snapshots) = (self.outputs.ne, self.states.ne[3]);
        let early = tokens.saturating_sub(if snapshots > 1 { snapshots } else { 0 });
        let fits = rows.is_multiple_of(ROW_STEP) && self.columns > 0;
        if fits && early >= FEWEST_BANDED { early } else { 0 }
    }

    /// Takes a part through the [first tokens](Self::banded_tokens), and returns the others. `block` gets the place of the
    /// first token's values, a count of up to [`BLOCK`] tokens, and a function that takes those.
    pub fn in_bands(
        &self,
        context: &Context,
        part: &mut Part,
        mut block: impl FnMut(At, usize, &mut dyn FnMut(Tokens)),
    ) -> Result<Range<usize>> {
        let (count, columns, rows, kernels) = (self.banded_tokens(), self.columns, part.rows.len(), context.kernels);
        if count > 0 {
            let ([i0, head, _, sequence], width) = (part.at(0), kernels.band_width([rows, columns]));
            let (bands, outputs) = part.room.split_at_mut(rows * columns);
            for (state, band) in part.state.chunks(width * columns).zip(bands.chunks_mut(width * columns)) {
                kernels.transpose(state, columns, [width, columns], band, width);
            }
            for first in (0..count).step_by(BLOCK) {
                let tokens = first..count.min(first + BLOCK);
                for token in tokens.clone() {
                    self.outputs.prefetch(self.outputs.offset([i0, head, token, sequence]), 4 * rows);
                }
                let next_state = (tokens.end == count).then_some(part.state.as_ptr_range().end.addr());
                block([i0, head, first, sequence], tokens.len(), &mut |tokens| {
                    kernels.recur_bands(&tokens, bands, next_state, outputs);
                });
                for (token, output) in tokens.zip(outputs.chunks(rows)) {
                    context.write(
                        part.outputs.as_mut().ok_or(Error::Internal)?,
                        [i0, head, token, sequence],
                        output,
                    )?;
                }
            }
            for (state, band) in part.state.chunks_mut(width * columns).zip(bands.chunks(width * columns)) {
                kernels.transpose(band, width, [columns, width], state, columns);
            }
        }
        Ok(count..self.outputs.ne[2])
    }

    /// Writes a token's output, and the state after it if that is an earlier snapshot.
    pub fn record(&self, context: &Context, part: &mut Part, token: usize, out: &[f32]) -> Result {
        let (at @ [row, head, _, sequence], age) = (part.at(token), self.outputs.ne[2] - 1 - token);
        if let Some(snapshots) = part.snapshots.as_mut().filter(|_| (1..self.states.ne[3]).contains(&age)) {
            context.write(snapshots, [row * self.columns, head, sequence, age - 1], part.state)?;
        }
        context.write(part.outputs.as_mut().ok_or(Error::Internal)?, at, out)
    }
}

/// `tensor` itself if its rows are aligned `f32`s; else a temporary copy.
pub fn float_rows<'a>(context: &'a Context, tensor: &Tensor<'a>) -> Result<Tensor<'a>> {
    let aligned = tensor.nb.iter().chain([&tensor.address()]).all(|bytes| bytes.is_multiple_of(4));
    if tensor.dtype == DType::F32 && tensor.has_packed_rows() && aligned {
        Ok(*tensor)
    } else {
        as_floats(context, tensor)
    }
}

/// The rows of `count` tokens from `at` on, in a tensor that [`float_rows`] returned.
pub fn by_token<'a>(tensor: &Tensor<'a>, at: At, count: usize) -> Strided<&'a [f32]> {
    let stride = tensor.nb[2] / 4;
    Strided { floats: span(tensor, at, (count - 1) * stride + tensor.ne[0] - at[0]), stride }
}
