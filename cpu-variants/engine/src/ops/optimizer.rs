//! One step of training. The sources are the weights, their gradient, any running moments, and the settings.

use super::shape::{alike, sized, sources};
use super::walk::{map, pieces};
use crate::{Context, Node, Op, Result, Tensor};

pub const OPS: &[Op] = &[
    Op::new(c"OPT_STEP_SGD", 3, 0, |node| alike::<2>(node).and(sized(node.source(2)?, [2, 1, 1, 1])), descend),
    Op::new(c"OPT_STEP_ADAMW", 5, 0, |node| alike::<4>(node).and(sized(node.source(4)?, [7, 1, 1, 1])), adamw),
];

fn settings<const N: usize>(tensor: &Tensor) -> [f32; N] {
    std::array::from_fn(|i| tensor.get_f32([i, 0, 0, 0]))
}

fn descend(node: &Node, context: &Context) -> Result {
    let [rate, decay] = settings(node.source(2)?);
    map(context, &node.dst, sources(node)?, 2, &|[weights, gradient], out| {
        out.copy_from_slice(weights);
        context.kernels.blend(out, 1.0 - rate * decay, gradient, -rate);
    })
}

/// It also updates the two moments, where they are.
fn adamw(node: &Node, context: &Context) -> Result {
    let [weights, gradient, means, squares, rest] = sources(node)?;
    let [rate, beta1, beta2, epsilon, decay, unbias_mean, unbias_square] = settings(rest);
    pieces(context, node.dst.ne, 8, [1; 4], |at, _, [w, g, m, v]| {
        let g = context.borrow(gradient, at, g);
        context.read(weights, at, w);
        context.read(means, at, m);
        context.read(squares, at, v);
        context.kernels.blend(m, beta1, g, 1.0 - beta1);
        for (((w, g), m), v) in w.iter_mut().zip(g).zip(m.iter()).zip(v.iter_mut()) {
            *v = beta2 * *v + (1.0 - beta2) * g * g;
            *w = *w * (1.0 - rate * decay) - rate * unbias_mean * m / ((*v * unbias_square).sqrt() + epsilon);
        }
        context.write(means, at, m).and(context.write(squares, at, v)).and(context.write(&node.dst, at, w))
    })
}
