//! Normalising groups of channels.

use super::check::{alike, counts};
use super::norm::inverse_deviation;
use crate::error::Result;
use crate::nodes::{Node, Op, Term};
use crate::tasks::{ALL, Context, grid, span};
use crate::tensors::{At, Output, PIECE, Tensor, part, points};
use ggml_fat_kernels::row::Unary;
use std::ops::Range;

pub const OPS: &[Op] = &[Op::new(c"GROUP_NORM", 1, 2, check, group_norm).fusing_as(Term::GroupNorm)];
/// The same, then times source 1 and plus source 2, which are contiguous `f32`s with a value for each channel.
pub static AFFINE: Op = Op::new(c"GROUP_NORM", 3, 3, check, group_norm);
/// The parameter of [`AFFINE`] that asks for SiLU at the end.
pub const ACTIVATED: usize = 2;

fn check(node: &Node) -> Result {
    counts::<1>(node, 0).and(alike::<1>(node))
}

/// The count, mean and summed squared deviations of the values seen so far.
#[derive(Default)]
struct Moments {
    len: usize,
    mean: f64,
    squares: f64,
}

impl Moments {
    /// Adds a piece while it is in cache, by Chan's rule for joining two samples.
    fn add(&mut self, context: &Context, x: &[f32]) {
        let mean = context.kernels.sum(x) / x.len() as f64;
        let (gap, share) = (mean - self.mean, x.len() as f64 / (self.len + x.len()) as f64);
        self.squares += context.kernels.sum_squares(x, mean as f32) + gap * gap * share * self.len as f64;
        self.mean += gap * share;
        self.len += x.len();
    }
}

/// The start and length of each piece of a tensor.
fn pieces_of(tensor: &Tensor) -> impl Iterator<Item = (At, usize)> {
    let [ne0, ne1, ne2, ne3] = tensor.ne;
    let counts = [ne0.div_ceil(PIECE), ne1, ne2, ne3];
    points(counts, 0..counts.iter().product())
        .map(move |[piece, i1, i2, i3]| ([piece * PIECE, i1, i2, i3], PIECE.min(ne0 - piece * PIECE)))
}

/// Some channels of an image in the result and in the source, with rows as long as they can be.
fn planes<'d, 'a>(
    dst: &'d mut Output,
    source: &Tensor<'a>,
    channels: Range<usize>,
    image: usize,
) -> Result<(Output<'d>, Tensor<'a>)> {
    let (at, ne) = ([0, 0, channels.start, image], [source.ne[0], source.ne[1], channels.len(), 1]);
    let mut x = part(source, at, ne)?;
    Ok((dst.reborrow().part(at, ne)?.merged(std::slice::from_mut(&mut x)), x))
}

/// Axis 2 holds the channels. They form groups of equal size, rounded up, so the last groups may be short or empty.
fn group_norm(node: &Node, dst: Output, context: &Context) -> Result {
    let (source, [groups], [width, height, channels, _]) = (node.source(0)?, counts(node, 0)?, dst.ne);
    let (size, kernels, affine) = (channels.div_ceil(groups), context.kernels, node.optional(1).zip(node.optional(2)));
    grid(
        context,
        dst,
        [ALL, ALL, size, 1],
        2 * width * height * size,
        [PIECE; 3],
        |group, [.., first, image], [buffer, middle, out]| {
            let own = first..first + group.size()[2];
            let ((mut dst, x), mut moments) = (planes(group, source, own.clone(), image)?, Moments::default());
            pieces_of(&x).for_each(|(at, len)| moments.add(context, context.borrow(&x, at, &mut buffer[..len])));
            let (mean, scale) = (moments.mean as f32, inverse_deviation(moments.squares, moments.len, node.float(1)));
            let Some((weights, biases)) = affine else {
                return pieces_of(&x).try_for_each(|(at, len)| {
                    let x = context.borrow(&x, at, &mut buffer[..len]);
                    context.produce(&mut dst, at, &mut out[..len], |out| kernels.normalize(x, mean, scale, out))
                });
            };
            // The last channels are the likeliest to be in the cache still.
            own.rev().try_for_each(|channel| {
                let [weight, bias] = [weights, biases].map(|values| span(values, [0; 4], channels)[channel]);
                let (mut dst, x) = planes(group, source, channel..channel + 1, image)?;
                pieces_of(&x).try_for_each(|(at, len)| {
                    let middle = &mut middle[..len];
                    kernels.normalize(context.borrow(&x, at, &mut buffer[..len]), mean, scale, middle);
                    kernels.scale_in_place(middle, weight, bias);
                    if node.params[ACTIVATED] == 0 {
                        return context.write(&mut dst, at, middle);
                    }
                    context.produce(&mut dst, at, &mut out[..len], |out| kernels.unary(Unary::Silu, middle, out))
                })
            })
        },
    )
}
