//! What is multiplied, and where each column belongs.

use super::part::Target;
use super::routes::Routes;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{At, Tensor};
use std::ops::Range;

/// What the results go through, a band of rows at a time, on the worker that finishes the band.
pub trait Epilogue: Sync {
    /// How many equal slices the rows can be cut into. A band is a run of those.
    fn slices(&self) -> usize;
    /// # Safety
    /// The products of these slices must be finished, and no other call may have any of them.
    unsafe fn run(&self, slices: Range<usize>, context: &Context);
}

/// One or more tensors of weights times the same activations.
#[derive(Clone, Copy)]
pub struct Product<'a> {
    pub x: &'a Tensor<'a>,
    /// `[slots, tokens]`: the matrix that each column meets, or -1 for none. Without it, the matrices repeat over the
    /// activations.
    pub ids: Option<&'a Tensor<'a>>,
    /// All have as many matrices.
    pub targets: &'a [Target<'a>],
    /// With one, there are few columns.
    pub epilogue: Option<&'a dyn Epilogue>,
    /// The ids in order, once they have been read.
    pub(super) routes: &'a Routes,
}

/// Where a column's activations and results start.
pub struct Column {
    pub x: At,
    pub dst: At,
}

impl<'a> Product<'a> {
    #[inline]
    pub fn new(x: &'a Tensor<'a>, ids: Option<&'a Tensor<'a>>, targets: &'a [Target<'a>]) -> Self {
        Self { x, ids, targets, epilogue: None, routes: Routes::none() }
    }

    /// The same, with its ids read into `routes`.
    #[inline]
    pub(super) fn routed(self, routes: &'a mut Routes) -> Result<Self> {
        let Some(ids) = self.ids else { return Ok(self) };
        routes.read(ids, self.targets[0].weights.ne[2])?;
        Ok(Self { routes, ..self })
    }

    /// How many columns the results have.
    pub(super) fn columns(&self) -> usize {
        self.targets[0].dst.rows()
    }

    /// Columns are numbered so that those of a matrix are together. This gives the matrix whose columns start at
    /// `first`, and their end.
    #[inline]
    pub(super) fn matrix(&self, first: usize) -> Option<([usize; 2], usize)> {
        if self.ids.is_some() {
            return self.routes.expert(first).map(|(expert, end)| ([expert, 0], end));
        }
        let [_, _, ne2, ne3] = self.targets[0].weights.ne;
        let each = (first < self.columns()).then(|| self.columns() / (ne2 * ne3))?;
        Some(([first / each % ne2, first / each / ne2], first + each))
    }

    #[inline(always)]
    pub(super) fn column(&self, index: usize) -> Column {
        let n = self.x.ne[1];
        if self.ids.is_some() {
            let [slot, token] = self.routes.place(index);
            let row = if slot < n {
                slot
            } else if n == 1 {
                0
            } else {
                slot % n
            };
            return Column { x: [0, row, token, 0], dst: [0, slot, token, 0] };
        }
        let (row, [i2, i3]) = if index < n { (index, [0; 2]) } else { (index % n, self.plane(index / n)) };
        let at = [0, row, i2, i3];
        Column { x: at, dst: at }
    }

    /// Where a plane of the activations lies along their two outer dimensions.
    fn plane(&self, index: usize) -> [usize; 2] {
        let ([.., x2, x3], [.., ne2, ne3]) = (self.x.ne, self.targets[0].weights.ne);
        let (shared2, shared3) = (x2 / ne2, x3 / ne3);
        let (matrix, plane) = (index / (shared2 * shared3), index % (shared2 * shared3));
        [matrix % ne2 * shared2 + plane % shared2, matrix / ne2 * shared3 + plane / shared2]
    }
}
