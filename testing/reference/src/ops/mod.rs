//! The reference's operators, a family to a file. Each is written as its definition reads, with no care for speed.

mod arrange;
mod attention;
mod binary;
mod conv;
mod copy;
mod hyper;
mod int8;
mod matmul;
mod norm;
mod recurrent;
mod reduce;
mod resample;
mod rope;
mod softmax;
mod sparse;
mod state_space;
mod train;
mod unary;
mod window;

use crate::Case;
use crate::operator::Operator;
use crate::validate::Shape;

pub const FAMILIES: &[&[Operator]] = &[
    arrange::OPERATORS,
    attention::OPERATORS,
    binary::OPERATORS,
    conv::OPERATORS,
    copy::OPERATORS,
    hyper::OPERATORS,
    int8::OPERATORS,
    matmul::OPERATORS,
    norm::OPERATORS,
    recurrent::OPERATORS,
    reduce::OPERATORS,
    resample::OPERATORS,
    rope::OPERATORS,
    softmax::OPERATORS,
    sparse::OPERATORS,
    state_space::OPERATORS,
    train::OPERATORS,
    unary::OPERATORS,
];

/// The shape rule of an operator whose sources and result all have one shape.
fn same_shape(case: &Case) -> Shape {
    (1..case.src.len()).try_for_each(|source| case.need_shape(source, case.ne(0)))?;
    Ok(case.ne(0))
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

/// The product of some extents, saturating.
fn product(extents: &[usize]) -> usize {
    extents.iter().fold(1, |product, &extent| product.saturating_mul(extent))
}
