//! A `CONCAT` of the last few tokens' channels and the new ones, the `CPY` nodes that keep the last few for next time,
//! `SSM_CONV`, and perhaps a bias and `SILU`. The joined tensor has time along its rows, so making it and reading it
//! would each transpose every token.

use super::terms::follower;
use crate::error::{Error, Outcome, Result};
use crate::nodes::{Node, Term};
use crate::plan::members::Members;
use crate::tasks::{ALL, Context, apart, grid, read_transposed, span};
use crate::tensors::{Output, Tensor, reshaped, swapped};
use ggml_fat_kernels::row::{Binary, Unary};

/// The tokens and the most channels of a tile, which then stays in the level 1 cache.
const TOKENS: usize = 4;
const CHANNELS: usize = 512;

pub struct Run<'a> {
    pub nodes: &'a [Node<'a>],
    /// The nodes between the joining and the convolution: those that store, and bystanders.
    between: &'a [Node<'a>],
    kernel: &'a Tensor<'a>,
    bias: Option<&'a Tensor<'a>>,
    activates: bool,
}

impl<'a> Run<'a> {
    pub fn of(nodes: &'a [Node<'a>]) -> Option<Self> {
        let (join, mut last) = (&nodes[0], usize::from(nodes[0].readers));
        if last == 0 || !join.is(Term::Concat) || join.params[0] != 0 || !join.dst.is_plain() {
            return None;
        }
        let conv = nodes.get(last).filter(|node| node.is(Term::ShortConvolution) && node.dst.is_plain())?;
        let (history, kernel, between) = (join.optional(0)?, conv.optional(1)?, &nodes[1..last]);
        let is_store = |node: &Node| {
            let is_window = |x: &Tensor| {
                let offset = x.address().wrapping_sub(join.dst.address());
                let strides = (0..3).all(|axis| x.ne[axis] == 1 || x.nb[axis] == join.dst.nb[axis]);
                (x.dtype, x.ne) == (history.dtype, history.ne)
                    && strides
                    && offset % 4 == 0
                    && offset / 4 <= conv.dst.ne[1]
            };
            node.dst.is_plain() && !node.dst.overlaps(&join.dst) && node.optional(0).is_some_and(is_window)
        };
        let fits = history.ne[0] > 0 && history.ne[0] + 1 == kernel.ne[0] && conv.optional(0)?.coincides(&join.dst);
        if !fits || !between.iter().filter(|node| node.is(Term::Copy)).all(is_store) {
            return None;
        }
        let step = |index: usize, op| follower(nodes, index, op).filter(|node| node.dst.is_plain());
        let is_bias = |bias: &&Tensor| bias.is_plain() && bias.ne == [kernel.ne[1], 1, 1, 1];
        let bias = step(last + 1, Term::Add).and_then(|node| node.optional(1)).filter(is_bias);
        last += usize::from(bias.is_some());
        let activates = step(last + 1, Term::Silu).is_some();
        let nodes = &nodes[..=last + usize::from(activates)];
        let unwritten = |tensor: &Tensor| nodes.iter().all(|node| !node.dst.overlaps(tensor));
        let alone = |other: &Node| nodes.iter().filter(|node| node.dst.overlaps(&other.dst)).count() == 1;
        // At the start of a sequence, the host clears another state here.
        let stands_by = |other: &Node| {
            other.is(Term::Scale)
                && other.sources().all(|x| x.coincides(&other.dst))
                && join.sources().all(|x| !x.overlaps(&other.dst))
        };
        let are_apart = between.iter().all(|other| alone(other) && (other.is(Term::Copy) || stands_by(other)));
        (unwritten(kernel) && bias.is_none_or(unwritten) && are_apart).then_some(Self {
            nodes,
            between,
            kernel,
            bias,
            activates,
        })
    }

    fn stores(&self) -> impl Iterator<Item = &'a Node<'a>> {
        self.between.iter().filter(|node| node.is(Term::Copy))
    }

    pub fn compute(self, mut members: Members<'a>, context: &Context) -> Outcome {
        for (member, _) in (1..).zip(self.between).filter(|(_, other)| !other.is(Term::Copy)) {
            members.compute(member, context)?;
        }
        let (join, dst) = (&self.nodes[0], &self.nodes[self.nodes.len() - 1].dst);
        let (mut history, mut x) = (*join.source(0)?, swapped(join.source(1)?, 0, 1));
        // The host may have given the results the memory of what was joined. A tile is read before it is written.
        // SAFETY: the kernel, the bias and the stores were found to be apart from the joined tensor.
        unsafe { members.offer(0..1, [&history, &x, dst], context) };
        for written in self.stores().map(|store| &store.dst).chain([dst]) {
            x = if x.coincides(dst) && written == dst { x } else { apart(context, &x, written)? };
            history = apart(context, &history, written)?;
        }
        let ([channels, tokens, sequences, _], taps) = (dst.ne, self.kernel.ne[0]);
        let widest = (channels * sequences / (4 * context.threads())).next_multiple_of(64).clamp(64, CHANNELS);
        let lens = [(TOKENS + taps) * widest, taps * widest, taps * widest, widest];
        // Each row is copied before its result is written, so nothing else is borrowed then.
        let (dst, cost) = (members.output(*dst, []), (tokens + 3) * taps * widest);
        Ok(grid(
            context,
            dst,
            [widest, ALL, 1, 1],
            cost,
            lens,
            |dst, [channel, _, sequence, _], [values, weights, first, second]| {
                let kernels = context.kernels;
                let width = widest.min(channels - channel);
                let (weights, kept) = (&mut weights[..taps * width], (taps - 1) * width);
                // With few tokens, most of the time would go to waiting for these.
                for tensor in [&x, &**dst] {
                    (0..TOKENS.min(tokens))
                        .for_each(|token| tensor.prefetch(tensor.offset([channel, token, sequence, 0]), 4 * width));
                }
                self.kernel.prefetch(self.kernel.offset([0, channel + width, 0, 0]), 4 * taps * width);
                history.prefetch(history.offset([0, channel + width, sequence, 0]), 4 * kept);
                read_transposed(context, self.kernel, [0, channel, 0, 0], width, weights);
                read_transposed(context, &history, [0, channel, sequence, 0], width, &mut values[..kept]);
                for start in (0..tokens).step_by(TOKENS) {
                    let count = TOKENS.min(tokens - start);
                    for (token, row) in (start..start + count).zip(values[kept..].chunks_mut(width)) {
                        context.read(&x, [channel, token, sequence, 0], row);
                    }
                    for (index, token) in (start..start + count).enumerate() {
                        for tensor in [&x, &**dst].into_iter().filter(|_| token + TOKENS < tokens) {
                            tensor.prefetch(tensor.offset([channel, token + TOKENS, sequence, 0]), 4 * width);
                        }
                        let (mut row, mut spare) = (&mut first[..width], &mut second[..width]);
                        kernels.sum_products(&values[index * width..][..weights.len()], weights, row);
                        if let Some(bias) = self.bias {
                            kernels.binary(Binary::Add, row, span(bias, [channel, 0, 0, 0], width), spare);
                            (row, spare) = (spare, row);
                        }
                        let finish = |out: &mut [f32]| {
                            if self.activates { kernels.unary(Unary::Silu, row, out) } else { out.copy_from_slice(row) }
                        };
                        context.produce(dst, [channel, token, sequence, 0], spare, finish)?;
                    }
                    self.store(context, [channel, width, sequence], start..=start + count, values, first)?;
                    values.copy_within(count * width..count * width + kept, 0);
                }
                Ok(())
            },
        )?)
    }

    /// Writes some channels of each window that starts at one of `times`. The rows of `values` start at the first.
    fn store(
        &self,
        context: &Context,
        [channel, width, sequence]: [usize; 3],
        times: std::ops::RangeInclusive<usize>,
        values: &[f32],
        buffer: &mut [f32],
    ) -> Result {
        for store in self.stores() {
            let window = store.source(0)?;
            let ([rows, channels, sequences, _], time) =
                (window.ne, (window.address() - self.nodes[0].dst.address()) / 4);
            if times.contains(&time) {
                let to = reshaped(&store.dst, [rows * channels, sequences, 1, 1]).ok_or(Error::Internal)?;
                let at = [rows * channel, sequence, 0, 0];
                // SAFETY: these channels of this sequence are the calling tile's, and the store is apart from all that is read.
                let mut to = unsafe { Output::new(to, false).share().claim(at, [rows * width, 1, 1, 1]) };
                context.produce(&mut to, at, &mut buffer[..rows * width], |out| {
                    context.kernels.transpose(
                        &values[(time - times.start()) * width..],
                        width,
                        [rows, width],
                        out,
                        rows,
                    );
                })?;
            }
        }
        Ok(())
    }
}
