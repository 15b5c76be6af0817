//! A batch's activations, encoded for its micro-kernels. Parts that read the same records share them.

use super::product::{Part, Product};
use crate::{Result, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_kernels::product::{Form, Recipe};
use std::ops::Range;

/// Some columns, encoded in one way: a column at a time, or [a pass at a time](ggml_fat_kernels::product::Layout::by_pass).
struct Encoding {
    recipe: Recipe,
    /// Without any, it has every row of the activations in order, and a part picks its own.
    columns: Option<Range<usize>>,
    floats: Range<usize>,
    /// Its columns, counted over all the encodings.
    numbers: Range<usize>,
}

/// The encodings of a batch, and memory for them.
pub struct Records<'a> {
    product: Product<'a>,
    /// Whether the columns repeat the rows of the activations, as the experts of one token do.
    repeats: bool,
    encodings: Vec<Encoding>,
    memory: Tensor,
}

impl<'a> Records<'a> {
    pub fn new(product: Product<'a>, repeats: bool) -> Self {
        Self { product, repeats, encodings: Vec::new(), memory: Tensor::EMPTY }
    }

    /// The floats of one column's records.
    pub fn column_len(&self, recipe: &Recipe) -> usize {
        self.product.x.ne[0].div_ceil(recipe.layout.depth) * recipe.layout.record_len
    }

    /// The floats of all the records so far.
    pub fn len(&self) -> usize {
        self.encodings.last().map_or(0, |last| last.floats.end)
    }

    /// Whether a recipe's parts pick their columns from an encoding of every row. Only the strip form can pick several.
    pub fn picks(&self, recipe: &Recipe) -> bool {
        self.repeats && (matches!(recipe.form, Form::Strip(_)) || self.product.x.rows() == 1)
    }

    /// The encoding that has some columns for a recipe. Those that another target wanted are among the `recent` last ones.
    pub fn find_or_add(&mut self, recipe: Recipe, columns: Range<usize>, recent: usize) -> usize {
        let picks = self.picks(&recipe) && (columns.len() == 1 || matches!(recipe.form, Form::Strip(_)));
        let columns = (!picks).then_some(columns);
        let is_alike = |other: &Encoding| {
            other.columns == columns && other.recipe.dtype == recipe.dtype && other.recipe.layout == recipe.layout
        };
        let first = if picks { 0 } else { self.encodings.len().saturating_sub(recent) };
        if let Some(index) = self.encodings[first..].iter().position(is_alike) {
            return first + index;
        }
        let count = columns.as_ref().map_or(self.product.x.rows(), Range::len);
        let (start, number) = self.encodings.last().map_or((0, 0), |last| (last.floats.end, last.numbers.end));
        let floats = start..start + count * self.column_len(&recipe);
        self.encodings.push(Encoding { recipe, columns, floats, numbers: number..number + count });
        self.encodings.len() - 1
    }

    /// Encodes all that was added, on the team.
    pub fn encode(&mut self) -> Result {
        let Product { context, x, column } = self.product;
        if self.memory.len() < self.len() {
            if !self.memory.is_empty() {
                context.release_temporary();
            }
            self.memory = context.temporary(DType::F32, [self.len(), 1, 1, 1])?;
        }
        let (depth, encodings) = (x.ne[0], &self.encodings);
        context.split(encodings.last().map_or(0, |last| last.numbers.end), depth, |numbers, scratch| {
            let [buffer] = scratch.floats([depth])?;
            for number in numbers {
                let Encoding { recipe, columns, floats, numbers } =
                    &encodings[encodings.partition_point(|encoding| encoding.numbers.end <= number)];
                let (index, layout) = (number - numbers.start, &recipe.layout);
                let at = columns.as_ref().map_or_else(|| x.row_start(index), |columns| column(columns.start + index).x);
                let (first, step) =
                    if layout.by_pass { (index, numbers.len()) } else { (index * depth.div_ceil(layout.depth), 1) };
                for (pass, x) in context.borrow(x, at, buffer).chunks(layout.depth).enumerate() {
                    let start = floats.start + (first + pass * step) * layout.record_len;
                    // SAFETY: each pass of each column has its own place, and no task reads the batch yet.
                    let record = unsafe { self.memory.bytes_mut(4 * start, 4 * layout.record_len) };
                    recipe.encode(x, bytemuck::cast_slice_mut(record));
                }
            }
            Ok(())
        })
    }

    /// All the records of a part's encoding.
    pub fn of(&self, part: &Part) -> &[f32] {
        let floats = &self.encodings[part.encoding].floats;
        bytemuck::cast_slice(self.memory.bytes(4 * floats.start, 4 * floats.len()))
    }

    /// The records of one column of a part in the strip form, whose activations start `at`.
    #[inline]
    pub fn column(&self, part: &Part, column: usize, at: [usize; 4]) -> &[f32] {
        let ([_, ne1, ne2, _], len) = (self.product.x.ne, self.column_len(&part.recipe));
        let own = self.encodings[part.encoding].columns.as_ref();
        &self.of(part)[own.map_or((at[3] * ne2 + at[2]) * ne1 + at[1], |columns| column - columns.start) * len..][..len]
    }

    /// Forgets the encodings, and keeps their memory.
    pub fn clear(&mut self) {
        self.encodings.clear();
    }
}
