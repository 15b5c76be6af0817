//! Where a batch's activations lie once they are encoded for its micro-kernels. Parts that read the same records share
//! them.

use super::operands::Product;
use crate::error::Result;
use crate::tasks::Context;
use crate::tensors::{At, Output, Tensor};
use ggml_fat_kernels::product::{Form, Recipe};
use std::ops::Range;

/// Some columns, encoded in one way: a column at a time, or [a pass at a
/// time](ggml_fat_kernels::product::Layout::by_pass).
pub struct Encoding {
    /// Its place in the list of recipes.
    recipe: usize,
    /// Without any, it has every row of the activations in order, and a part picks its own.
    columns: Option<Range<usize>>,
    pub floats: Range<usize>,
    column_len: usize,
    /// Its columns, counted over all the encodings.
    numbers: Range<usize>,
}

impl Encoding {
    /// The floats of one column in the strip form, whose activations start `at`.
    #[inline]
    pub fn column(&self, column: usize, x: &Tensor, at: At) -> Range<usize> {
        let index = self.columns.as_ref().map_or((at[3] * x.ne[2] + at[2]) * x.ne[1] + at[1], |own| column - own.start);
        self.floats.start + index * self.column_len..self.floats.start + (index + 1) * self.column_len
    }
}

/// The floats of one column's records.
pub fn column_len(product: &Product, recipe: &Recipe) -> usize {
    product.x.ne[0].div_ceil(recipe.layout.depth) * recipe.layout.record_len
}

/// Whether a recipe's parts pick their columns from an encoding of every row. That pays where the columns repeat the
/// rows, as the experts of one token do. Only the strip form can pick several.
pub fn picks(product: &Product, recipe: &Recipe) -> bool {
    product.columns() > product.x.rows() && (matches!(recipe.form, Form::Strip(_)) || product.x.rows() == 1)
}

/// The encodings of a batch.
#[derive(Default)]
pub struct Records(pub Vec<Encoding>);

impl Records {
    /// The floats of all the records so far.
    pub fn len(&self) -> usize {
        self.0.last().map_or(0, |last| last.floats.end)
    }

    /// How many columns are encoded.
    pub fn columns(&self) -> usize {
        self.0.last().map_or(0, |last| last.numbers.end)
    }

    /// The encoding that has some columns for one of the `recipes`.
    pub fn find_or_add(
        &mut self,
        product: &Product,
        recipes: &[Recipe],
        recipe: usize,
        columns: Range<usize>,
    ) -> usize {
        let wanted = &recipes[recipe];
        let picks = picks(product, wanted) && (columns.len() == 1 || matches!(wanted.form, Form::Strip(_)));
        let columns = (!picks).then_some(columns);
        let is_alike = |other: &Encoding| {
            let theirs = &recipes[other.recipe];
            other.columns == columns
                && (other.recipe == recipe || (theirs.dtype == wanted.dtype && theirs.layout == wanted.layout))
        };
        // Columns that another target wanted are among the last.
        let first = if picks { 0 } else { self.0.len().saturating_sub(product.targets.len()) };
        if let Some(index) = self.0[first..].iter().position(is_alike) {
            return first + index;
        }
        let (count, column_len) = (columns.as_ref().map_or(product.x.rows(), Range::len), column_len(product, wanted));
        let (floats, numbers) = (self.len()..self.len() + count * column_len, self.columns()..self.columns() + count);
        self.0.push(Encoding { recipe, columns, floats, column_len, numbers });
        self.0.len() - 1
    }

    /// Fills `memory`, which is [`len`](Self::len) floats.
    pub fn encode(&self, product: &Product, recipes: &[Recipe], memory: Output, context: &Context) -> Result {
        let (x, memory) = (product.x, memory.share());
        context.split(self.columns(), x.ne[0], |numbers, scratch| {
            let [buffer] = scratch.floats([x.ne[0]])?;
            let locate = |number: usize| {
                let encoding = &self.0[self.0.partition_point(|encoding| encoding.numbers.end <= number)];
                let index = number - encoding.numbers.start;
                let at = match &encoding.columns {
                    Some(own) => product.column(own.start + index).x,
                    None => x.row_start(index),
                };
                (encoding, index, at)
            };
            let mut columns = numbers.map(locate).peekable();
            while let Some((Encoding { recipe, floats, numbers, .. }, index, at)) = columns.next() {
                // Another worker has most likely just written the next column.
                let next = columns.peek().map(|&(.., at)| x.offset(at));
                let recipe = &recipes[*recipe];
                let (layout, passes) = (&recipe.layout, x.ne[0].div_ceil(recipe.layout.depth));
                let (first, step) = if layout.by_pass { (index, numbers.len()) } else { (index * passes, 1) };
                for (pass, values) in context.borrow(x, at, buffer).chunks(layout.depth).enumerate() {
                    if let Some(next) = next {
                        x.prefetch(next + x.dtype.row_bytes(pass * layout.depth), x.dtype.row_bytes(values.len()));
                    }
                    let start = floats.start + (first + pass * step) * layout.record_len;
                    // SAFETY: each pass of each column has its own place.
                    recipe.encode(values, unsafe { memory.claim_floats([start, 0, 0, 0], layout.record_len) });
                }
            }
            Ok(())
        })
    }
}
