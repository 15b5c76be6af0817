//! One step of training. The sources are the weights, their gradient, any running moments, and the settings.

use super::check::{alike, sized, sources};
use crate::error::{Error, Result};
use crate::nodes::{Node, Op};
use crate::tasks::{Context, grids, map};
use crate::tensors::{Output, PIECE, Tensor, Tiles};

pub const OPS: &[Op] = &[
    Op::new(c"OPT_STEP_SGD", 3, 0, |node| alike::<2>(node).and(sized(node.source(2)?, [2, 1, 1, 1])), descend),
    Op::updating(
        c"OPT_STEP_ADAMW",
        5,
        [2, 3],
        |node| alike::<4>(node).and(sized(node.source(4)?, [7, 1, 1, 1])),
        adamw,
    ),
];

fn settings<const N: usize>(tensor: &Tensor) -> [f32; N] {
    std::array::from_fn(|i| tensor.get_f32([i, 0, 0, 0]))
}

fn descend(node: &Node, dst: Output, context: &Context) -> Result {
    let [rate, decay] = settings(node.source(2)?);
    map(context, dst, sources(node)?, 2, &|[weights, gradient], out| {
        out.copy_from_slice(weights);
        context.kernels.blend(out, 1.0 - rate * decay, gradient, -rate);
    })
}

/// It also updates the two moments, where they are.
fn adamw(node: &Node, outputs: [Output; 3], context: &Context) -> Result {
    let [weights, gradient, means, squares, rest] = sources(node)?;
    let [rate, beta1, beta2, epsilon, decay, unbias_mean, unbias_square] = settings(rest);
    let (tiles, longest) = (outputs.map(|output| Tiles::new(output, [PIECE, 1, 1, 1])), node.dst.ne[0].min(PIECE));
    grids(context, tiles, 8 * longest + 64, [longest; 4], |tiles, _, buffers| {
        let [Some(mut dst), Some(mut new_means), Some(mut new_squares)] = tiles else { return Err(Error::Internal) };
        let (at, [w, g, m, v]) = (dst.start(), buffers.each_mut().map(|buffer| &mut buffer[..dst.size()[0]]));
        let g = context.borrow(gradient, at, g);
        context.read(weights, at, w);
        context.read(means, at, m);
        context.read(squares, at, v);
        context.kernels.blend(m, beta1, g, 1.0 - beta1);
        for (((w, g), m), v) in w.iter_mut().zip(g).zip(m.iter()).zip(v.iter_mut()) {
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            *w = *w * (1.0 - rate * decay) - rate * unbias_mean * m / ((*v * unbias_square).sqrt() + epsilon);
        }
        context
            .write(&mut new_means, at, m)
            .and(context.write(&mut new_squares, at, v))
            .and(context.write(&mut dst, at, w))
    })
}
