//! The operators, a file per family. Each file has a table `OPS`; `shape`, `transfer` and `walk` serve them all.

mod arithmetic;
mod copy;
mod glu;
mod index;
mod norm;
mod reduce;
mod rope;
mod shape;
mod softmax;
mod transfer;
mod unary;
mod walk;

use crate::Op;

/// Every family's table.
pub(crate) const FAMILIES: &[&[Op]] = &[
    crate::attention::OPS,
    crate::conv::OPS,
    arithmetic::OPS,
    copy::OPS,
    glu::OPS,
    index::OPS,
    norm::OPS,
    reduce::OPS,
    rope::OPS,
    softmax::OPS,
    unary::OPS,
];
