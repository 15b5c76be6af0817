//! The tile form for quantised weights.
//!
//! A tile is two vectors of rows by `NR` columns. Its integer sums take `2 * NR` registers, the weights two, a broadcast
//! activation one and a product one. They start afresh with each group, and are then scaled into sums that stay in the
//! level 1 cache: floats, or for a factored shape, integers that become floats once for the span.

use super::plan::{Elements, Plan, RowLayout, centre, record};
use super::{BLOCK_PANELS, Block, MR, reduce};
use crate::weights::Shape;
use crate::{enter, inlined, tile};
use bytemuck::cast;
use ggml_fat_simd::{Ints, Isa, Multiply};

/// The flags that make a tile's kind.
const WORDS: u8 = 1;
const HALVES: u8 = 2;
const CENTRED: u8 = 4;
const FACTORED: u8 = 8;

/// The columns in the widest tile. A byte quad's sum waits for the one before, so that unit needs more in flight.
pub const fn width<T: Isa>(factored: bool) -> usize {
    match (factored, T::REGISTERS, T::Ints::MULTIPLY) {
        (false, 32, _) => 8,
        (false, _, Multiply::ByteQuads) => 6,
        _ => 4,
    }
}

pub fn multiply<T: Isa>(isa: T, plan: &Plan, block: Block, sums: &mut [f32]) {
    let Some(shape) = plan.shape else { unreachable!() };
    let multiply = T::Ints::MULTIPLY;
    let words = multiply == Multiply::Words || multiply == Multiply::BytePairs && plan.elements == Elements::Words;
    let factored = multiply == Multiply::BytePairs && shape.factored;
    let run = match (words, shape.halves, centre(multiply, shape.codes) != 0, factored) {
        (true, true, ..) => columns::<T, { WORDS | HALVES }>,
        (true, false, ..) => columns::<T, WORDS>,
        (false, true, _, true) => columns::<T, { HALVES | CENTRED | FACTORED }>,
        (false, true, _, false) => columns::<T, { HALVES | CENTRED }>,
        (false, false, true, true) => columns::<T, { CENTRED | FACTORED }>,
        (false, false, true, false) => columns::<T, CENTRED>,
        (false, false, false, true) => columns::<T, FACTORED>,
        (false, false, false, false) => columns::<T, 0>,
    };
    run(isa, block, plan.panel_len(), sums);
}

fn columns<T: Isa, const KIND: u8>(isa: T, mut block: Block, panel_len: usize, sums: &mut [f32]) {
    let s = isa.ints();
    macro_rules! tiles {
        ($sums:expr, $width:literal) => {{
            let (sums, block) = ($sums, &mut block);
            enter!(isa, Tile::<_, $width, KIND>::cover(s, block, panel_len, sums))
        }};
    }
    let rest = if const { width::<T>(KIND & FACTORED != 0) == 8 } {
        tiles!(tiles!(sums, 8), 2)
    } else if const { width::<T>(KIND & FACTORED != 0) == 6 } {
        tiles!(tiles!(sums, 6), 2)
    } else {
        tiles!(sums, 4)
    };
    tiles!(rest, 1);
}

/// `NR` columns' records, and how to multiply by them.
struct Tile<'a, S, const NR: usize, const KIND: u8> {
    s: S,
    records: &'a [f32],
}

impl<S: Ints, const NR: usize, const KIND: u8> Tile<'_, S, NR, KIND> {
    const WORDS: bool = KIND & WORDS != 0;
    const HALVES: bool = KIND & HALVES != 0;
    const CENTRED: bool = KIND & CENTRED != 0;
    const FACTORED: bool = KIND & FACTORED != 0;
    const ROWS: usize = MR * S::LANES;
    const STRIDE: usize = BLOCK_PANELS * Self::ROWS;
    const ELEMENTS: Elements = if Self::WORDS { Elements::Words } else { Elements::Bytes };
    const CODE_WORDS: usize = Self::ELEMENTS.span_words();
    const ROW: RowLayout =
        RowLayout::new(Self::ELEMENTS, Shape { halves: Self::HALVES, factored: Self::FACTORED, ..Shape::WIDE });
    const RECORD: usize = record::CODES + Self::CODE_WORDS;
    const GROUPS: usize = if Self::HALVES { 16 } else { 8 };
    /// Whether a group is summed in 16 bits. Its centred sum fits, so it does no harm that partial sums wrap.
    const SHORT: bool = !Self::WORDS && matches!(S::MULTIPLY, Multiply::BytePairs);

    /// Multiplies as many of the block's columns as fill whole tiles, and returns the other columns' sums.
    #[inline(always)]
    fn cover<'s>(s: S, block: &mut Block, panel_len: usize, sums: &'s mut [f32]) -> &'s mut [f32] {
        let vectors = block.depth / 32;
        let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32]| {
            Tile::<S, NR, KIND> { s, records }.run(panel, vectors, sums);
        });
        block.tiles([NR, Self::RECORD, Self::ROWS, panel_len], sums, tile)
    }

    /// Word `at` of column `n`'s record.
    #[inline(always)]
    fn word(&self, n: usize, at: usize) -> f32 {
        self.records[n * Self::RECORD + at]
    }

    /// Adds the first `vectors` times 32 elements. A factored format has only whole spans.
    #[inline(always)]
    fn run(&self, panel: &[f32], vectors: usize, sums: &mut [f32]) {
        let s = self.s;
        let (panel, biases) = panel.split_at(Self::ROW.biases * Self::ROWS);
        let sums = &mut sums[..(NR - 1) * Self::STRIDE + Self::ROWS];
        let mut multiples = [[s.splat32(0); MR]; NR];
        // Left to itself, the optimiser spills these to a misaligned stack, and reads each straight back.
        let multiples = if Self::FACTORED { std::hint::black_box(&mut multiples) } else { &mut multiples };
        let add_group = inlined!(|g: usize, half: usize, multiples: &mut [[S::I; MR]; NR], sums: &mut [f32]| {
            let totals = self.group(panel, g, half);
            let scales: [S::F; MR] = tile::load(s, &panel[(Self::ROW.scales + 8 * half + g) * Self::ROWS..]);
            if Self::FACTORED {
                for n in 0..NR {
                    for m in 0..MR {
                        multiples[n][m] = s.add32(multiples[n][m], s.mul_words(totals[n][m], cast(scales[m])));
                    }
                }
            } else {
                self.add_scaled(totals, Self::SHORT, scales, g, sums);
            }
        });
        for g in 0..8 {
            if !Self::FACTORED && g == vectors {
                break;
            }
            add_group(g, 0, multiples, sums);
            if Self::HALVES {
                add_group(g, 1, multiples, sums);
            }
        }
        if Self::FACTORED {
            self.add_scaled(
                *std::hint::black_box(multiples),
                false,
                tile::load(s, &panel[Self::ROW.unit * Self::ROWS..]),
                0,
                sums,
            );
        }
        if !biases.is_empty() {
            self.add_biases(&biases[..Self::GROUPS * Self::ROWS], vectors, sums);
        }
    }

    /// Adds `totals`, which are in 16-bit lanes if `short`, times the rows' `scales` and the columns' steps at `g`.
    #[inline(always)]
    fn add_scaled(&self, totals: [[S::I; MR]; NR], short: bool, scales: [S::F; MR], g: usize, sums: &mut [f32]) {
        let s = self.s;
        for n in 0..NR {
            let step = s.splat(self.word(n, record::SCALES + g));
            for m in 0..MR {
                let total = s.to_floats(if short { reduce::widen(s, totals[n][m]) } else { totals[n][m] });
                let sum = &mut sums[n * Self::STRIDE + m * S::LANES..];
                s.store(s.mul_add(total, s.mul(scales[m], step), s.load(sum)), sum);
            }
        }
    }

    /// The integer sums of one group: the 32 elements from `32 * g` on, or that `half` of them.
    #[inline(always)]
    fn group(&self, panel: &[f32], g: usize, half: usize) -> [[S::I; MR]; NR] {
        let s = self.s;
        let mut totals = [[s.splat32(0); MR]; NR];
        if Self::CENTRED {
            for n in 0..NR {
                totals[n] = [s.splat32(self.word(n, record::OFFSETS + 8 * half + g).to_bits()); MR];
            }
        }
        // Each run of four words is a quad of a code vector, or with words, its even or its odd elements.
        let vector = Self::CODE_WORDS / 8;
        let first = vector * (g % 4 * 2 + half) + g / 4 * 4;
        macro_rules! runs {
            ($($condition:expr => $offset:literal),*) => {$(
                if $condition {
                    crate::weights::four!(|i| self.step(&mut totals, panel, first + $offset + i));
                }
            )*};
        }
        runs!(true => 0, Self::WORDS || !Self::HALVES => 8, Self::WORDS && !Self::HALVES => 16, Self::WORDS && !Self::HALVES => 24);
        totals
    }

    #[inline(always)]
    fn step(&self, totals: &mut [[S::I; MR]; NR], panel: &[f32], at: usize) {
        let s = self.s;
        let weights = [s.load_ints(&panel[at * Self::ROWS..]), s.load_ints(&panel[at * Self::ROWS + S::LANES..])];
        for n in 0..NR {
            let x = s.splat32(self.word(n, record::CODES + at).to_bits());
            for m in 0..MR {
                totals[n][m] = s.pin(if Self::WORDS {
                    s.add32(totals[n][m], s.mul_words(weights[m], x))
                } else if Self::SHORT {
                    s.add16(totals[n][m], s.mul_byte_pairs(weights[m], x))
                } else {
                    s.add_byte_quads(totals[n][m], weights[m], x)
                });
            }
        }
    }

    /// Adds each group's bias times the sum of its activations.
    #[inline(always)]
    fn add_biases(&self, biases: &[f32], vectors: usize, sums: &mut [f32]) {
        let s = self.s;
        let mut held = [[s.splat(0.0); MR]; NR];
        for n in 0..NR {
            held[n] = tile::load(s, &sums[n * Self::STRIDE..]);
        }
        for g in 0..8 {
            if !Self::FACTORED && g == vectors {
                break;
            }
            for half in 0..=usize::from(Self::HALVES) {
                let at = 8 * half + g;
                let activations = inlined!(|n| self.word(n, record::SUMS + at));
                tile::step(s, &mut held, tile::load(s, &biases[at * Self::ROWS..]), activations);
            }
        }
        for n in 0..NR {
            tile::store(s, held[n], &mut sums[n * Self::STRIDE..]);
        }
    }
}
