//! Choosing the arithmetic for a quantised format, and the layouts that follow from it.

use crate::product::Rounding;
use crate::weights::{Codes, SPAN, Shape};
use ggml_fat_simd::Multiply;

/// What is multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Elements {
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
            Self::Words | Self::BytesAndMagnitudes => SPAN / 2,
            Self::Bytes => SPAN / 4,
        }
    }
}

/// Which activations share a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steps {
    /// Each 32.
    Groups = 32,
    /// Each half of a span.
    Halves = 128,
    /// A whole span.
    Span = 256,
}

/// Where the parts of a record start, in 32-bit words. Sums and offsets are ordered as a span's scales are.
pub mod record {
    /// Eight floats: the step of each 32 codes.
    pub const SCALES: usize = 0;
    /// A float for each group: the sum of its activations, which multiplies the weights' bias.
    pub const SUMS: usize = 8;
    /// A lane for each group: what takes the weights' centre out of the group's products. It is a float if the scheme
    /// is [late](super::Scheme::late), and else an integer.
    pub const OFFSETS: usize = 24;
    pub const CODES: usize = 40;
}

/// How one form multiplies one format on one tier.
#[derive(Clone, Copy, Debug)]
pub struct Scheme {
    /// The format's shape, factored only where that pays.
    pub shape: Shape,
    pub elements: Elements,
    pub steps: Steps,
    /// What is added to a code to make the unsigned byte that is multiplied, if any is.
    pub centre: u8,
    /// Whether a group is summed in 16 bits. Its centred sum fits, so it does no harm that partial sums wrap.
    pub short: bool,
    /// Whether the centre is taken out only as the sum becomes a float, which costs nothing. The uncentred sum fits.
    pub late: bool,
    /// Whether a group's sum starts at the bits of [`FLOAT_ZERO`], so that it needs no converting.
    pub floating: bool,
}

/// The scheme of a type, as a constant for its format `$F`. An encoder that read one which had just been built would
/// wait for all earlier stores, the last record's among them.
macro_rules! scheme_of {
    ($dtype:expr, $F:ident => $scheme:expr) => {
        $crate::weights::with_format!($dtype, $F => &const { $scheme }, unreachable!("the type has a layout"))
    };
}

pub(super) use scheme_of;

/// The floats around this one are the whole numbers, so adding up to 2^22 to its bits adds as much to its value.
pub const FLOAT_ZERO: f32 = 12_582_912.0;

impl Scheme {
    /// For the dot form. Byte pairs of wide codes could saturate, so it moves all signs to one side, which takes least
    /// work if that can be the weights'.
    #[inline(always)]
    pub const fn dot(multiply: Multiply, shape: Shape) -> Self {
        let (elements, centre) = match (multiply, shape.codes) {
            (Multiply::Words, _) => (Elements::Words, 0),
            (Multiply::BytePairs, Codes::Wide) if shape.symmetric => (Elements::BytesAndMagnitudes, 0),
            (Multiply::ByteQuads, Codes::Wide) => (Elements::Bytes, 128),
            (_, codes) => (Elements::Bytes, codes.centre()),
        };
        let short = matches!((multiply, shape.codes), (Multiply::BytePairs, Codes::Narrow(_)));
        let steps = if shape.uniform { Steps::Span } else { Steps::Groups };
        Self { shape: Shape { factored: false, ..shape }, elements, steps, centre, short, late: false, floating: false }
    }

    /// For the tile form, which does better with words where byte pairs could saturate. With one step for a whole span
    /// of activations, as upstream has for the factored formats, the multiply that widens byte pairs can scale them too.
    #[inline(always)]
    pub const fn tile(multiply: Multiply, shape: Shape) -> Self {
        let dot = Self::dot(multiply, shape);
        match (multiply, shape.codes) {
            (Multiply::BytePairs, Codes::Wide) => Self { elements: Elements::Words, ..dot },
            (Multiply::BytePairs, _) if shape.factored => Self { shape, steps: Steps::Span, ..dot },
            (Multiply::BytePairs, _) => Self { late: !shape.halves && (!dot.short || dot.centre <= 8), ..dot },
            (Multiply::ByteQuads, _) => {
                // Codes below 16 are given a centre, which the bias makes up for, if their sums need it to fit a word.
                let centre = if dot.centre == 0 && !shape.halves { 8 } else { dot.centre };
                if shape.factored && centre <= if shape.halves { 16 } else { 8 } {
                    Self { shape, steps: Steps::Span, centre, ..dot }
                } else {
                    Self { floating: true, ..dot }
                }
            }
            (Multiply::Words, _) => dot,
        }
    }

    /// What it does to the activations.
    pub const fn rounding(self) -> Rounding {
        Rounding::Steps { bits: if matches!(self.elements, Elements::Words) { 15 } else { 8 }, run: self.steps as u16 }
    }

    /// The length of a record.
    #[inline(always)]
    pub const fn record_len(self) -> usize {
        record::CODES + self.elements.span_words()
    }

    /// The parts of a row of a panel.
    #[inline(always)]
    pub const fn row(self) -> RowLayout {
        RowLayout::new(self.elements, self.shape)
    }
}

/// Where the parts of a row of a panel start, in words. The codes come first.
pub struct RowLayout {
    /// A float for each group, or if the shape is factored, its multiple: in both halves of a word where sums are short.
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
