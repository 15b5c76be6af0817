//! Functions of one value, and their gradients. In ggml's `UNARY` family, parameter 0 numbers the kind.

use super::check::{alike, sources};
use crate::error::Result;
use crate::nodes::{Node, Op, Reads, Term};
use crate::tasks::{Context, map};
use crate::tensors::Output;
use ggml_fat_kernels::row::Unary;

/// What a call to the C library's mathematics costs, in floats streamed through a simple kernel.
pub const LIBRARY_COST: usize = 32;

/// MinGW's own are wrong for large angles.
#[cfg(all(windows, target_env = "gnu"))]
const SINE_AND_COSINE: [fn(f32) -> f32; 2] = [libm::sinf, libm::cosf];
#[cfg(not(all(windows, target_env = "gnu")))]
const SINE_AND_COSINE: [fn(f32) -> f32; 2] = [f32::sin, f32::cos];

/// A row for a function that has a kernel.
macro_rules! kernel {
    ($name:literal, $kind:ident) => {
        Op::new($name, 1, 1, alike::<1>, |node, dst, context| with_kernel(node, dst, context, Unary::$kind))
    };
}

/// A row for a function of a float: its name, its parameters, its cost and its formula.
macro_rules! plain {
    ($name:literal, $params:literal, $cost:expr, $function:expr) => {
        Op::new($name, 1, $params, alike::<1>, |node, dst, context| each(node, dst, context, $cost, $function))
    };
}

pub const OPS: &[Op] = &[
    kernel!(c"RELU", Relu).reading(Reads::Elements),
    kernel!(c"EXP", Exp).reading(Reads::Elements),
    kernel!(c"TANH", Tanh).reading(Reads::Elements),
    kernel!(c"SIGMOID", Sigmoid).reading(Reads::Elements),
    kernel!(c"SILU", Silu).reading(Reads::Elements).fusing_as(Term::Silu),
    kernel!(c"GELU", Gelu).reading(Reads::Elements),
    kernel!(c"GELU_QUICK", GeluQuick).reading(Reads::Elements),
    kernel!(c"GELU_ERF", GeluErf).reading(Reads::Elements),
    kernel!(c"SOFTPLUS", Softplus).reading(Reads::Elements),
    kernel!(c"FLOOR", Floor),
    kernel!(c"CEIL", Ceil),
    kernel!(c"ROUND", Round),
    kernel!(c"TRUNC", Trunc),
    plain!(c"ABS", 1, 1, f32::abs),
    plain!(c"NEG", 1, 1, |x| -x).reading(Reads::Elements),
    plain!(c"SGN", 1, 1, |x| step(x) - step(-x)),
    plain!(c"STEP", 1, 1, step),
    plain!(c"HARDSIGMOID", 1, 2, hard_sigmoid),
    plain!(c"HARDSWISH", 1, 2, |x| x * hard_sigmoid(x)),
    plain!(c"ELU", 1, LIBRARY_COST, |x| if x > 0.0 { x } else { x.exp_m1() }),
    plain!(c"EXPM1", 1, LIBRARY_COST, f32::exp_m1),
    plain!(c"SQR", 0, 1, |x| x * x).reading(Reads::Elements),
    plain!(c"SQRT", 0, 4, f32::sqrt).reading(Reads::Elements),
    plain!(c"LOG", 0, LIBRARY_COST, f32::ln),
    plain!(c"SIN", 0, LIBRARY_COST, SINE_AND_COSINE[0]),
    plain!(c"COS", 0, LIBRARY_COST, SINE_AND_COSINE[1]),
    Op::new(c"XIELU", 1, 5, alike::<1>, xielu),
    Op::new(c"LEAKY_RELU", 1, 1, alike::<1>, leaky_relu),
    Op::new(c"CLAMP", 1, 2, alike::<1>, clamp).reading(Reads::Elements),
    Op::new(c"SILU_BACK", 2, 0, alike::<2>, |node, dst, context| {
        back(node, dst, context, |x, s| s * (1.0 + x * (1.0 - s)))
    }),
    Op::new(c"SIGMOID_BACK", 2, 0, alike::<2>, |node, dst, context| back(node, dst, context, |_, s| s * (1.0 - s))),
];

fn step(x: f32) -> f32 {
    if x > 0.0 { 1.0 } else { 0.0 }
}

fn hard_sigmoid(x: f32) -> f32 {
    ((x + 3.0) / 6.0).clamp(0.0, 1.0)
}

fn with_kernel(node: &Node, dst: Output, context: &Context, kind: Unary) -> Result {
    let cost = if kind == Unary::Relu { 1 } else { 4 };
    map(context, dst, sources(node)?, cost, &|[x], out| context.kernels.unary(kind, x, out))
}

fn each(node: &Node, dst: Output, context: &Context, cost: usize, function: impl Fn(f32) -> f32 + Sync) -> Result {
    map(context, dst, sources(node)?, cost, &|[x], out| {
        out.iter_mut().zip(x).for_each(|(out, &x)| *out = function(x));
    })
}

fn xielu(node: &Node, dst: Output, context: &Context) -> Result {
    let [below, above, slope, limit] = [1, 2, 3, 4].map(|index| node.float(index));
    each(node, dst, context, LIBRARY_COST, move |x| {
        slope * x + if x > 0.0 { above * x * x } else { below * (x.min(limit).exp_m1() - x) }
    })
}

fn leaky_relu(node: &Node, dst: Output, context: &Context) -> Result {
    let slope = node.float(0);
    each(node, dst, context, 1, move |x| if x > 0.0 { x } else { slope * x })
}

fn clamp(node: &Node, dst: Output, context: &Context) -> Result {
    let (least, most) = (node.float(0), node.float(1));
    each(node, dst, context, 1, move |x| x.min(most).max(least))
}

/// Multiplies the gradient in source 0 by a derivative, given as a function of source 1 and of its sigmoid.
fn back(node: &Node, dst: Output, context: &Context, derivative: impl Fn(f32, f32) -> f32 + Sync) -> Result {
    map(context, dst, sources(node)?, 6, &|[gradient, x], out| {
        context.kernels.unary(Unary::Sigmoid, x, out);
        for ((out, &x), gradient) in out.iter_mut().zip(x).zip(gradient) {
            *out = gradient * derivative(x, *out);
        }
    })
}
