//! Vector decoders for quantised weights. The layouts are described in `ggml_fat_formats`.
//!
//! Every format is read in *spans* of 256 weights, and comes out in one shape: a byte of code for each weight, and for
//! each group of 32 or 16 a scale and perhaps a bias. A weight is `scale * (code - centre) + bias`. The products know
//! only this shape, so a format costs one [`Format`].
//!
//! The codes come as eight vectors. Vector `v` has the 16 codes from `16 * v` on in its low quad, and those 128 later in
//! its high quad. So no step of a product crosses between quads, which is slow on many cores. A [uniform](Shape::uniform)
//! format has no groups to keep apart, and its vector `v` has the 32 codes from `32 * v` on.

pub mod coding;
pub mod grid;
pub mod grid_lanes;
pub mod k;
pub mod lanes;
pub mod legacy;
pub mod low_bit;
pub mod table;
pub mod wide;

use crate::inlined;
use coding::Coding;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Eight, Ints, Isa};
use lanes::Lanes;

/// The weights in a span.
pub const SPAN: usize = 256;

/// How a format's codes are to be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Codes {
    /// Unsigned, and no further from this centre than it is from 0; with a centre of 0, below 16. Half of a group's
    /// products are summed in 16 bits. Where the centre times the group's length is above 512, that sets a limit on
    /// the activations.
    Narrow(u8),
    /// Unsigned around a centre, and up to `most`: too large to be summed in 16 bits. Not to saturate a pair of
    /// products sets a slight limit on the activations.
    Broad { centre: u8, most: u8 },
    /// Signed, in the whole range.
    Wide,
}

impl Codes {
    /// The code that stands for zero.
    #[inline(always)]
    pub const fn centre(self) -> u8 {
        match self {
            Self::Narrow(centre) | Self::Broad { centre, .. } => centre,
            Self::Wide => 0,
        }
    }
}

/// What holds for all spans of a format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(clippy::struct_excessive_bools, reason = "they are independent properties")]
pub struct Shape {
    pub codes: Codes,
    /// Whether a scale serves 16 codes, not 32.
    pub halves: bool,
    /// Whether there are biases.
    pub biased: bool,
    /// Whether the scales are small multiples of one unit, which the head gives too.
    pub factored: bool,
    /// Whether one scale serves the whole span. The activations then have one step too, so groups need not be kept apart.
    pub uniform: bool,
    /// Whether wide codes are never -128, and so can be negated.
    pub symmetric: bool,
}

impl Shape {
    pub const WIDE: Self =
        Self { codes: Codes::Wide, halves: false, biased: false, factored: false, uniform: false, symmetric: false };

    const fn around(centre: u8) -> Self {
        Self { codes: Codes::Narrow(centre), ..Self::WIDE }
    }

    /// Where the 16 codes in a quad of code vector `v` start.
    #[inline(always)]
    pub const fn start(self, v: usize, quad: usize) -> usize {
        if self.uniform { 32 * v + 16 * quad } else { 16 * v + 128 * quad }
    }

    const fn in_halves(self) -> Self {
        Self { halves: true, ..self }
    }

    const fn factored(self) -> Self {
        Self { factored: true, ..self }
    }

    const fn uniform(self) -> Self {
        Self { uniform: true, ..self }
    }

    const fn symmetric(self) -> Self {
        Self { symmetric: true, ..self }
    }

    const fn with_bias(self) -> Self {
        Self { biased: true, ..self }
    }
}

/// What is decoded once for a span. Lane `g` of a vector belongs to the 32 weights from `32 * g` on. Where a format
/// has halves, the first of a pair serves the first 16 and the second the others; otherwise the second is unused.
///
/// In [`lanes`], a head is that of one such 32, and a lane belongs to a row.
#[derive(Clone, Copy)]
pub struct Head<E: Ints> {
    pub scales: [E::F; 2],
    pub biases: [E::F; 2],
    /// The scales' common factor, in every lane.
    pub unit: E::F,
    /// The scales over the unit.
    pub multiples: [E::I; 2],
    /// In lanes, if the shape is biased and factored: a weight is `scale * code - minimum_unit * minimum`, with no centre.
    pub minimums: [E::I; 2],
    pub minimum_unit: E::F,
    /// A bit for each weight, in order, for the format's own use.
    flags: E::I,
}

impl<E: Ints> Head<E> {
    #[inline(always)]
    fn scaled(scales: E::F) -> Self {
        Self::in_halves([scales; 2])
    }

    #[inline(always)]
    fn in_halves(scales: [E::F; 2]) -> Self {
        let zero = bytemuck::Zeroable::zeroed();
        let (unit, multiples) = (scales[0], [zero; 2]);
        Self { scales, biases: scales, unit, multiples, minimums: multiples, minimum_unit: unit, flags: zero }
    }

    #[inline(always)]
    fn factored(e: E, unit: E::F, multiples: [E::I; 2]) -> Self {
        Self { unit, multiples, ..Self::in_halves([times(e, unit, multiples[0]), times(e, unit, multiples[1])]) }
    }

    /// With the biases of codes that have no centre.
    #[inline(always)]
    fn less(self, e: E, minimum_unit: E::F, minimums: [E::I; 2]) -> Self {
        let negated = e.mul(minimum_unit, e.splat(-1.0));
        Self {
            biases: [times(e, negated, minimums[0]), times(e, negated, minimums[1])],
            minimums,
            minimum_unit,
            ..self
        }
    }
}

impl<E: Eight> Head<E> {
    /// All ones for each weight of code vector `v` whose flag is set, else zero.
    #[inline(always)]
    fn flagged(&self, e: E, v: usize) -> E::I {
        bits_to_bytes(e, self.flags, v)
    }
}

/// A quantised format. Each `span` is exactly [`BYTES`](Self::BYTES) long.
pub trait Format: Copy {
    const TYPE: DType;
    const SHAPE: Shape;
    const BYTES: usize = Self::TYPE.row_bytes(SPAN);

    /// What the codes need that passes through memory. It is worked out well before them, or they would wait for it.
    type Early: Default;

    fn early<E: Eight>(e: E, span: &[u8]) -> Self::Early;
    fn head<E: Eight>(e: E, span: &[u8]) -> Head<E>;
    /// Gives each code vector to `take`, after its number.
    fn codes<E: Eight, R>(
        e: E,
        span: &[u8],
        early: &Self::Early,
        head: &Head<E>,
        take: impl FnMut(usize, E::I) -> R,
    ) -> [R; 8];

    /// Where the codes are, if the format can be decoded in [`lanes`], and so be packed.
    const CODING: Option<Coding> = None;
    /// The same, for code that only such a format reaches.
    const CODES: Coding = if let Some(coding) = Self::CODING { coding } else { Coding::NONE };
    /// Whether rows that lie as in a file can be decoded in lanes, once they are transposed.
    const IN_LANES: bool = Self::CODING.is_some() && Self::CODES.grid.is_none();
    /// For each 32 weights of the rows, gives `take` their number and their head.
    fn heads<S: Ints>(_: impl Lanes<S>, _take: impl FnMut(usize, Head<S>)) {
        unreachable!()
    }

    /// The same with their codes, in eight words. Groups that are alike share a loop, which is far quicker to compile.
    #[inline(always)]
    fn codes_in_lanes<S: Ints, L: Lanes<S>>(w: L, mut take: impl FnMut(usize, [S::I; 8])) {
        let (s, groups) = (w.unit(), w.groups().min(8));
        let mut group = inlined!(|first: usize, k: usize| {
            let mut codes = w.codes(first, k);
            if const { Self::CODES.table.is_some() }
                && let Some(values) = Self::CODES.table
            {
                let table = table::centred(s, values, Self::SHAPE.codes.centre());
                codes = eight!(|j| s.lookup8(table, codes[j]));
            }
            take(first + k, codes);
        });
        for run in 0..8 / L::PERIOD {
            macro_rules! groups {
                ($($k:literal)*) => {$(
                    if const { $k < L::PERIOD } {
                        if run * L::PERIOD + $k >= groups {
                            break;
                        }
                        group(run * L::PERIOD, $k);
                    }
                )*};
            }
            groups!(0 1 2 3 4 5 6 7);
        }
    }
}

/// Defines a format from its shape, its head, any early work, any that its code vectors share, and code vector `v`.
/// A decoder in lanes may follow: how its [`Coding`] is made, any work that its groups share, and the
/// head of group `g`.
macro_rules! format {
    (
        $name:ident: $shape:expr;
        |$e:ident, $span:ident| $head:expr;
        $(early $early:ident: $type:ty = $work:expr;)?
        $(let $shared:pat = $value:expr;)*
        |$known:pat_param, $v:ident| $codes:expr
        $(; lanes $coding:ident($($detail:expr),+)
            |$s:ident, $w:ident| $(let $common:pat = $term:expr;)* |$g:ident| $lane_head:expr)?
    ) => {
        #[allow(non_camel_case_types, reason = "this is the format's own name")]
        #[derive(Clone, Copy)]
        pub struct $name;

        impl $crate::weights::Format for $name {
            const TYPE: ggml_fat_formats::DType = ggml_fat_formats::DType::$name;
            const SHAPE: Shape = $shape;
            type Early = ($($type,)?);

            #[inline(always)]
            #[allow(unused_variables, clippy::unused_unit, reason = "most formats have no early work")]
            fn early<E: Eight>($e: E, $span: &[u8]) -> Self::Early {
                ($($work,)?)
            }

            #[inline(always)]
            fn head<E: Eight>($e: E, $span: &[u8]) -> Head<E> {
                $head
            }

            #[inline(always)]
            #[allow(unused_variables, reason = "a format's codes may all be in its head")]
            fn codes<E: Eight, R>(
                $e: E,
                $span: &[u8],
                ($($early,)?): &Self::Early,
                $known: &Head<E>,
                mut take: impl FnMut(usize, E::I) -> R,
            ) -> [R; 8] {
                $(let $shared = $value;)*
                $crate::weights::eight!(|$v| take($v, $codes))
            }

            $(
                const CODING: Option<$crate::weights::coding::Coding> =
                    Some($crate::weights::coding::Coding::$coding(Self::TYPE, $($detail),+));

                #[inline(always)]
                #[allow(unused_variables, reason = "the lanes may do all the work")]
                fn heads<S: ggml_fat_simd::Ints>(
                    $w: impl $crate::weights::lanes::Lanes<S>,
                    mut take: impl FnMut(usize, Head<S>),
                ) {
                    let $s = $w.unit();
                    $(let $common = $term;)*
                    let mut group = $crate::inlined!(|$g: usize| {
                        if $g < $w.groups() {
                            take($g, $lane_head);
                        }
                    });
                    $crate::weights::eight!(|g| group(g));
                }
            )?
        }
    };
}

/// Evaluates `$body` with `$F` as the format of `$dtype`, or `$otherwise` if it has none.
macro_rules! with_format {
    ($dtype:expr, $F:ident => $body:expr, $otherwise:expr) => {
        $crate::weights::with_format!(@ $dtype, $F, $body, $otherwise;
            legacy::Q4_0, legacy::Q4_1, legacy::Q5_0, legacy::Q5_1, legacy::Q8_0,
            k::Q2_K, k::Q3_K, k::Q4_K, k::Q5_K, k::Q6_K,
            table::IQ4_NL, table::IQ4_XS, table::MXFP4, table::NVFP4,
            grid::IQ1_S, grid::IQ1_M, grid::IQ2_XXS, grid::IQ2_XS, grid::IQ2_S, grid::IQ3_XXS, grid::IQ3_S,
            low_bit::Q1_0, low_bit::Q2_0, low_bit::TQ1_0, low_bit::TQ2_0)
    };
    (@ $dtype:expr, $F:ident, $body:expr, $otherwise:expr; $($family:ident::$name:ident),*) => {
        match $dtype {
            $(ggml_fat_formats::DType::$name => {
                type $F = $crate::weights::$family::$name;
                $body
            })*
            _ => $otherwise,
        }
    };
}

/// Like [`with_format`], for the formats that the tier `$T` [serves](is_served_by).
macro_rules! with_served {
    ($T:ty, $dtype:expr, $F:ident => $body:expr, $otherwise:expr) => {
        $crate::weights::with_format!(
            $dtype,
            $F => if const { $crate::weights::is_served_by::<$T, $F>() } { $body } else { $otherwise },
            $otherwise
        )
    };
}

/// An array of `$body` for `$i` from 0 to 7, written out so that each index is a constant.
macro_rules! eight {
    (|$i:ident| $body:expr) => { $crate::weights::eight!(@ $i, $body, 0 1 2 3 4 5 6 7) };
    (@ $i:ident, $body:expr, $($value:literal)*) => { [$({ let $i: usize = $value; $body }),*] };
}

/// Like [`eight`], from 0 to 3.
macro_rules! four {
    (|$i:ident| $body:expr) => { $crate::weights::eight!(@ $i, $body, 0 1 2 3) };
}

pub(crate) use {eight, format, four, with_format, with_served};

/// The shape of a type that has a [`Format`].
pub fn shape(dtype: DType) -> Option<Shape> {
    with_format!(dtype, F => Some(F::SHAPE), None)
}

/// Whether a tier has micro-kernels of its own for a format. Byte tables speed up only the grids, and `Q2_0`.
pub const fn is_served_by<T: Isa, F: Format>() -> bool {
    !T::ADDS_ONLY_TABLES || F::CODES.grid.is_some() || matches!(F::TYPE, DType::Q2_0)
}

/// The shape of a type that a tier [serves](is_served_by).
pub fn served_shape<T: Isa>(dtype: DType) -> Option<Shape> {
    with_served!(T, dtype, F => Some(F::SHAPE), None)
}

/// Whether a vector unit can decode a format's packed rows.
pub const fn is_packed_for<S: Ints, F: Format>() -> bool {
    F::CODING.is_some() && F::CODES.suits::<S>()
}

/// Where a type keeps its codes, if it can be packed.
pub fn coding(dtype: DType) -> Option<Coding> {
    with_format!(dtype, F => F::CODING, None)
}

/// The span at `at`. If `bytes` ends inside it, it is a copy in `spare`, whose other bytes are arbitrary.
#[inline(always)]
pub fn span_at<'a, F: Format>(bytes: &'a [u8], at: usize, spare: &'a mut Spare) -> &'a [u8] {
    if F::TYPE.block_len() == SPAN || at + F::BYTES <= bytes.len() {
        &bytes[at..at + F::BYTES]
    } else {
        &spare.fill(&bytes[at..])[..F::BYTES]
    }
}

/// Room for a span of any format.
pub struct Spare([u8; Self::BYTES]);

impl Spare {
    const BYTES: usize = DType::Q8_0.row_bytes(SPAN);

    #[inline(always)]
    pub fn new() -> Self {
        Self([0; Self::BYTES])
    }

    #[cold]
    #[inline(always)]
    fn fill(&mut self, bytes: &[u8]) -> &[u8; Self::BYTES] {
        // A call to `memcpy` here would make the loops around it keep their vectors on the stack.
        for (to, from) in self.0.iter_mut().zip(bytes) {
            *to = std::hint::black_box(*from);
        }
        &self.0
    }
}

/// The little-endian value at an offset.
#[inline(always)]
fn read<V: bytemuck::Pod>(span: &[u8], at: usize) -> V {
    bytemuck::pod_read_unaligned(&span[at..at + size_of::<V>()])
}

/// The half at an offset, in every lane.
#[inline(always)]
fn half<E: Eight>(e: E, span: &[u8], at: usize) -> E::F {
    e.halves_to_floats([read(span, at); 8])
}

/// The half at `at` in each of eight blocks.
#[inline(always)]
fn half_of_each<E: Eight>(e: E, span: &[u8], at: usize) -> E::F {
    e.half_of_each(span, at)
}

/// `d` times each signed 32-bit lane.
#[inline(always)]
fn times<E: Ints>(e: E, d: E::F, lanes: E::I) -> E::F {
    e.mul(d, e.to_floats(lanes))
}

/// The `width` bits from bit `from` of each byte, moved to bit `to`.
#[inline(always)]
fn bits<E: Ints>(e: E, bytes: E::I, from: usize, width: usize, to: usize) -> E::I {
    e.bits8(bytes, from, width, to)
}

/// In each quad, all ones for each set bit of its 16-bit word number `word`, else zero.
#[inline(always)]
fn bits_to_bytes<E: Eight>(e: E, words: E::I, word: usize) -> E::I {
    let masks = e.load_ints(&[0x8040_2010_0804_0201_u64; 4]);
    e.equal8(e.and(e.spread_pair(words, word), masks), masks)
}

/// The 16 bytes at `at`, then those `apart` later.
#[inline(always)]
fn quads<E: Eight>(e: E, span: &[u8], at: usize, apart: usize) -> E::I {
    e.join_quads(&span[at..], &span[at + apart..])
}

/// Code vector `v` of a `plane<WIDTH, RUN>` of 256 codes that starts at `at`, moved to bit `to`.
#[inline(always)]
fn plane<E: Eight, const WIDTH: usize, const RUN: usize>(e: E, span: &[u8], at: usize, v: usize, to: usize) -> E::I {
    let (code, fields) = (16 * v, 8 / WIDTH);
    let at = at + code / (RUN * fields) * RUN + code % RUN;
    let bytes = if RUN * fields == SPAN {
        e.shr_each32(e.repeat_quad(&span[at..]), [0, 0, 0, 0, 4, 4, 4, 4])
    } else {
        quads(e, span, at, 16 * WIDTH)
    };
    bits(e, bytes, code / RUN % fields * WIDTH, WIDTH, to)
}

/// Code vector `v` of eight blocks that each have a `plane<4, 16>` at `at`.
#[inline(always)]
fn nibbles<E: Eight>(e: E, span: &[u8], at: usize, v: usize) -> E::I {
    bits(e, quads(e, span, span.len() / 8 * (v / 2) + at, span.len() / 2), v % 2 * 4, 4, 0)
}

/// Lane `g` holds the `width` bits of `word` from bit `g * step` on.
#[inline(always)]
fn spread<E: Eight>(e: E, word: u32, step: u32, width: u32) -> E::I {
    e.and(e.shr_each32(e.splat32(word), eight!(|g| g as u32 * step)), e.splat32((1 << width) - 1))
}
