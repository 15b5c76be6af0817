//! Choosing the arithmetic for a type, and the layouts that follow from it.

use super::{MR, SPAN, dot, float, integer};
use crate::weights::{self, Codes, Shape};
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa, Multiply};

/// The two ways to multiply; see the [module](super).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// For few columns or few rows.
    Dot,
    /// For many of both.
    Tile,
}

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Elements {
    Floats,
    /// Pairs of bfloat16s.
    Bf16,
    /// 16-bit integers. Each code vector becomes two: its even elements, then its odd ones.
    Words,
    /// 8-bit integers, in code vectors.
    Bytes,
    /// The same, with the magnitudes of each vector after it.
    BytesAndMagnitudes,
}

impl Elements {
    /// How many 32-bit words a span of them takes.
    #[inline(always)]
    pub const fn span_words(self) -> usize {
        match self {
            Self::Floats => SPAN,
            Self::Bf16 | Self::Words | Self::BytesAndMagnitudes => SPAN / 2,
            Self::Bytes => SPAN / 4,
        }
    }

    /// For quantised weights. Byte pairs of wide codes could saturate: the dot form moves all signs to one
    /// side, which takes least work if that can be the weights'. The tile form does better with words.
    #[inline(always)]
    pub const fn for_shape(multiply: Multiply, shape: Shape, form: Form) -> Self {
        match (multiply, shape.codes, form) {
            (Multiply::Words, ..) | (Multiply::BytePairs, Codes::Wide, Form::Tile) => Self::Words,
            (Multiply::BytePairs, Codes::Wide, Form::Dot) if shape.symmetric => Self::BytesAndMagnitudes,
            _ => Self::Bytes,
        }
    }
}

/// Where the parts of an integer record start, in 32-bit words. Sums and offsets are ordered as a span's scales are.
pub(super) mod record {
    /// Eight floats: the step of each 32 codes.
    pub const SCALES: usize = 0;
    /// A float for each group: the sum of its activations, which multiplies the weights' bias.
    pub const SUMS: usize = 8;
    /// An integer lane for each group: what takes the weights' centre out of the group's products.
    pub const OFFSETS: usize = 24;
    pub const CODES: usize = 40;
}

/// How one tier multiplies one type.
#[derive(Clone, Copy, Debug)]
pub struct Plan {
    /// The form to use.
    pub form: Form,
    pub(super) dtype: DType,
    pub(super) elements: Elements,
    /// Present for integer arithmetic.
    pub(super) shape: Option<Shape>,
    /// Whether the columns of an integer dot form share the decoding of the weights.
    pub(super) shared: bool,
    panel_rows: usize,
    tile_columns: usize,
}

impl Plan {
    pub(super) fn new<T: Isa>(dtype: DType, wanted: Form, exact: bool) -> Self {
        let shape = weights::shape(dtype).filter(|_| !exact).map(|shape| as_used(T::Ints::MULTIPLY, shape, wanted));
        let has_dot = shape.is_some() || matches!(dtype, DType::F32 | DType::F16 | DType::BF16);
        let form = if has_dot { wanted } else { Form::Tile };
        let (elements, lanes) = match shape {
            Some(shape) => (Elements::for_shape(T::Ints::MULTIPLY, shape, form), T::Ints::LANES),
            None if T::Ints::BF16 && dtype == DType::BF16 && form == Form::Tile && !exact => {
                (Elements::Bf16, T::Ints::LANES)
            }
            None => (Elements::Floats, T::Floats::LANES),
        };
        let tile_columns = match (form, shape) {
            (Form::Dot, Some(_)) => 1,
            (Form::Dot, None) => float::DOT_COLUMNS,
            (Form::Tile, Some(shape)) => integer::width::<T>(shape.factored),
            (Form::Tile, None) => float::width::<T>(),
        };
        Self { form, dtype, elements, shape, shared: false, panel_rows: MR * lanes, tile_columns }
    }

    /// The plan for exactly `count` columns, which may then be multiplied at once.
    #[inline]
    pub fn for_columns(self, count: usize) -> Self {
        let shared = self.form == Form::Dot && self.is_integer() && (2..=dot::COLUMNS).contains(&count);
        if shared { Self { shared, tile_columns: dot::COLUMNS, ..self } } else { self }
    }

    /// Whether records are ordered by span, with all columns' side by side, and not by column.
    #[inline]
    pub fn is_by_span(&self) -> bool {
        self.form == Form::Tile || self.shared
    }

    /// Whether the weights stay quantised, and the activations are quantised to meet them.
    #[inline]
    pub fn is_integer(&self) -> bool {
        self.shape.is_some()
    }

    /// The length of a record.
    #[inline]
    pub fn record_len(&self) -> usize {
        self.elements.span_words() + if self.is_integer() { record::CODES } else { 0 }
    }

    /// The rows in a panel.
    #[inline]
    pub fn panel_rows(&self) -> usize {
        self.panel_rows
    }

    /// The most columns that are multiplied at once. They divide [`COLUMN_UNIT`](super::COLUMN_UNIT).
    #[inline]
    pub fn tile_columns(&self) -> usize {
        self.tile_columns
    }

    /// The length of a panel.
    #[inline]
    pub fn panel_len(&self) -> usize {
        self.panel_rows * self.row_len()
    }

    /// The words that one row has in a panel.
    #[inline]
    pub(super) fn row_len(&self) -> usize {
        self.shape.map_or(self.elements.span_words(), |shape| RowLayout::new(self.elements, shape).len)
    }
}

/// Measured on Zen 3. Tiles that are twice as wide are taken to pay off at half as many columns.
pub(super) fn few_columns<T: Isa>(dtype: DType, depth: usize) -> usize {
    let most = match (dtype.is_quantized(), T::Ints::LANES) {
        (false, 4) | (true, 16) => 6,
        (false, 16) => 12,
        (false, _) => 24,
        (true, 4) => 8,
        (true, _) => dot::COLUMNS,
    };
    // Each dot product ends in a sum across the lanes, which weighs on short rows.
    (depth / (4 * T::Floats::LANES)).clamp(3, most)
}

/// Where the parts of a row of an integer panel start, in words. The codes come first.
pub(super) struct RowLayout {
    /// A float for each group, or if the shape is factored, its multiple in both halves of a word.
    pub scales: usize,
    /// A float, if the shape is factored.
    pub unit: usize,
    /// A float for each group, if the shape is biased.
    pub biases: usize,
    pub len: usize,
}

impl RowLayout {
    #[inline(always)]
    pub const fn new(elements: Elements, shape: Shape) -> Self {
        let (scales, groups) = (elements.span_words(), if shape.halves { 16 } else { 8 });
        let unit = scales + groups;
        // Rows are transposed four words at a time.
        let biases = if shape.factored { unit + 4 } else { unit };
        Self { scales, unit, biases, len: if shape.biased { biases + groups } else { biases } }
    }
}

/// A format's shape, factored only where that pays. With one step for a whole span of activations, as upstream has for
/// these formats, the multiply that widens byte pairs can scale them too.
#[inline(always)]
pub(super) const fn as_used(multiply: Multiply, shape: Shape, form: Form) -> Shape {
    Shape { factored: shape.factored && matches!((multiply, form), (Multiply::BytePairs, Form::Tile)), ..shape }
}

/// What is added to a code to make the unsigned byte that is multiplied, if any is.
#[inline(always)]
pub(super) const fn centre(multiply: Multiply, codes: Codes) -> u8 {
    match (multiply, codes) {
        (_, Codes::Narrow(centre)) => centre,
        (Multiply::ByteQuads, Codes::Wide) => 128,
        (_, Codes::Wide) => 0,
    }
}
