//! The operators, a file per family. Each file has a table `OPS`; `long`, `shape`, `state`, `transfer` and `walk` serve them all.

mod arithmetic;
mod copy;
mod custom;
mod delta;
mod depthwise;
pub(crate) mod dots;
pub(crate) mod fused;
mod generate;
mod glu;
pub(crate) mod group_norm;
pub(crate) mod hadamard;
mod hyper;
mod im2col;
mod index;
mod int8;
mod long;
mod norm;
mod optimizer;
mod pad;
mod pooling;
pub(crate) mod product;
mod recurrent;
mod reduce;
mod rope;
mod rotary;
mod scan;
pub(crate) mod shape;
pub(crate) mod softmax;
mod sort;
mod state;
mod sweep;
pub(crate) mod transfer;
mod transposed;
mod triangle;
mod unary;
mod upscale;
pub(crate) mod walk;
mod window;

use crate::Op;

/// Every family's table.
pub(crate) const FAMILIES: &[&[Op]] = &[
    crate::attention::OPS,
    crate::matmul::OPS,
    crate::conv::OPS,
    arithmetic::OPS,
    copy::OPS,
    custom::OPS,
    delta::OPS,
    depthwise::OPS,
    generate::OPS,
    glu::OPS,
    group_norm::OPS,
    hyper::OPS,
    im2col::OPS,
    index::OPS,
    int8::OPS,
    norm::OPS,
    optimizer::OPS,
    pad::OPS,
    pooling::OPS,
    product::OPS,
    recurrent::OPS,
    reduce::OPS,
    rope::OPS,
    rotary::OPS,
    scan::OPS,
    softmax::OPS,
    sort::OPS,
    transposed::OPS,
    triangle::OPS,
    unary::OPS,
    upscale::OPS,
    window::OPS,
];
