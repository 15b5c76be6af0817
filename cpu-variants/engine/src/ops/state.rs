//! What the recurrent operators share: the layout of their result, and taking a state through the tokens.
//!
//! Each head of each sequence has a matrix of state, and goes through all its tokens while that is in cache.

use super::transfer::{as_floats, span};
use super::walk::{At, grid, try_produce};
use crate::{Context, Result, Tensor, require};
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
pub struct Packed {
    /// `[rows, heads, tokens, sequences]`
    pub outputs: Tensor,
    /// `[columns * rows, heads, sequences, snapshots]`. Snapshot `n` is the state `n` tokens before the end.
    pub states: Tensor,
    columns: usize,
    /// Whether `states` is no part of the result, but holds the first states, to be updated where they lie.
    in_place: bool,
}

/// Some rows of one head's state.
pub struct Part<'a> {
    pub head: usize,
    pub sequence: usize,
    pub rows: Range<usize>,
    pub state: &'a mut [f32],
    /// Room for [`Packed::in_bands`].
    room: &'a mut [f32],
}

impl Part<'_> {
    /// Where its rows start in a token's values or output.
    pub fn at(&self, token: usize) -> At {
        [self.rows.start, self.head, token, self.sequence]
    }
}

impl Packed {
    pub fn new(dst: &Tensor, outputs: At, columns: usize, snapshots: usize) -> Result<Self> {
        let [rows, heads, _, sequences] = outputs;
        let states = [columns.saturating_mul(rows), heads, sequences, snapshots];
        let view = |offset, ne| dst.view(offset, dst.dtype, ne, Tensor::packed_strides(dst.dtype, ne));
        let outputs = view(0, outputs)?;
        let states = view(outputs.extent(), states)?;
        require(dst.is_contiguous() && outputs.len() + states.len() == dst.len(), "a result of outputs and states")?;
        Ok(Self { outputs, states, columns, in_place: false })
    }

    /// With `states`, which are aligned `f32`s in the shape of the result's, those are updated instead.
    pub fn over(self, states: Option<&Tensor>) -> Self {
        Self { states: *states.unwrap_or(&self.states), in_place: states.is_some(), ..self }
    }

    /// Runs `work` for each head and sequence, with buffers of the given lengths. It gets the place of the final state,
    /// which holds the first: the one at `start(head, sequence)` in `first`. If `by_rows`, it may get only some rows.
    pub fn each_head<const N: usize>(
        &self,
        context: &Context,
        (first, start): (&Tensor, impl Fn(usize, usize) -> Result<At> + Sync),
        by_rows: bool,
        lens: [usize; N],
        work: impl Fn(&mut Part, &mut [&mut [f32]; N]) -> Result + Sync,
    ) -> Result {
        let ([rows, heads, tokens, sequences], columns) = (self.outputs.ne, self.columns);
        let first = if self.in_place { None } else { Some(as_floats(context, first)?) };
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
        let cost = (size + 128).saturating_mul(2 * tokens + 1);
        grid(context, [parts, heads, sequences, 1], cost, [total], |[part, head, sequence, _], [memory]| {
            let mut rest = &mut **memory;
            let mut take = |len: usize| &mut rest.split_off_mut(..len.next_multiple_of(16)).unwrap_or_default()[..len];
            let (mut buffers, room, at) = (lens.map(&mut take), take(room), [part * size, head, sequence, 0]);
            let rows = part * rows..(part + 1) * rows;
            let run = |state: &mut [f32]| work(&mut Part { head, sequence, rows, state, room }, &mut buffers);
            let Some(first) = &first else {
                // SAFETY: the rows are this task's, and no source shares memory with the states.
                return unsafe { self.states.floats_mut(at, size) }.map_or(Err(crate::Error::Internal), run);
            };
            try_produce(context, &self.states, at, rest, |state| {
                state.copy_from_slice(&span(first, start(head, sequence)?, (part + 1) * size)[part * size..]);
                run(state)
            })
        })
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
                    context.write(&self.outputs, [i0, head, token, sequence], output)?;
                }
            }
            for (state, band) in part.state.chunks_mut(width * columns).zip(bands.chunks(width * columns)) {
                kernels.transpose(band, width, [columns, width], state, columns);
            }
        }
        Ok(count..self.outputs.ne[2])
    }

    /// Writes a token's output, and the state after it if that is an earlier snapshot.
    pub fn record(
        &self,
        context: &Context,
        at @ [row, head, token, sequence]: At,
        out: &[f32],
        state: &[f32],
    ) -> Result {
        let age = self.outputs.ne[2] - 1 - token;
        if (1..self.states.ne[3]).contains(&age) {
            context.write(&self.states, [row * self.columns, head, sequence, age], state)?;
        }
        context.write(&self.outputs, at, out)
    }
}

/// `tensor` itself if its rows are aligned `f32`s; else a temporary copy.
pub fn float_rows(context: &Context, tensor: &Tensor) -> Result<Tensor> {
    let aligned = tensor.nb.iter().chain([&tensor.address()]).all(|bytes| bytes.is_multiple_of(4));
    if tensor.dtype == DType::F32 && tensor.has_packed_rows() && aligned {
        Ok(*tensor)
    } else {
        as_floats(context, tensor)
    }
}

/// The rows of `count` tokens from `at` on, in a tensor that [`float_rows`] returned.
pub fn by_token(tensor: &Tensor, at: At, count: usize) -> Strided<&[f32]> {
    let stride = tensor.nb[2] / 4;
    Strided { floats: span(tensor, at, (count - 1) * stride + tensor.ne[0] - at[0]), stride }
}
