//! The tile form for quantised weights.
//!
//! A tile is two vectors of rows by `NR` columns. Its integer sums take `2 * NR` registers, the weights two, a broadcast
//! activation one and a product one. They start afresh with each group, and are then scaled into float sums that
//! stay in the level 1 cache.

use super::plan::{Elements, Plan, centre, record};
use super::{BLOCK_PANELS, Block, MR, reduce};
use crate::{enter, inlined, tile};
use ggml_fat_simd::{Ints, Isa, Multiply, prefetch};

pub fn multiply<T: Isa>(isa: T, plan: &Plan, block: Block, sums: &mut [f32]) {
    let Some(shape) = plan.shape else { unreachable!() };
    let multiply = T::Ints::MULTIPLY;
    let words = multiply == Multiply::Words || multiply == Multiply::BytePairs && plan.elements == Elements::Words;
    let run = match (words, shape.halves) {
        (true, true) => columns::<T, true, true, false>,
        (true, false) => columns::<T, true, false, false>,
        (false, true) => columns::<T, false, true, true>,
        (false, false) if centre(multiply, shape.codes) == 0 => columns::<T, false, false, false>,
        (false, false) => columns::<T, false, false, true>,
    };
    run(isa, block, shape.biased, sums);
}

fn columns<T: Isa, const WORDS: bool, const HALVES: bool, const CENTRED: bool>(
    isa: T,
    mut block: Block,
    biased: bool,
    sums: &mut [f32],
) {
    let s = isa.ints();
    macro_rules! tiles {
        ($sums:expr, $width:literal) => {{
            let (sums, block) = ($sums, &mut block);
            enter!(isa, Tile::<_, $width, WORDS, HALVES, CENTRED>::cover(s, block, biased, sums))
        }};
    }
    // A byte quad's sum waits for the one before, so that unit needs more sums in flight.
    let rest = if const { T::REGISTERS == 32 } {
        tiles!(tiles!(sums, 8), 2)
    } else if const { matches!(T::Ints::MULTIPLY, Multiply::ByteQuads) } {
        tiles!(tiles!(sums, 6), 2)
    } else {
        tiles!(sums, 4)
    };
    tiles!(rest, 1);
}

/// `NR` columns' records, and how to multiply by them.
struct Tile<'a, S, const NR: usize, const WORDS: bool, const HALVES: bool, const CENTRED: bool> {
    s: S,
    records: &'a [f32],
}

impl<S: Ints, const NR: usize, const WORDS: bool, const HALVES: bool, const CENTRED: bool>
    Tile<'_, S, NR, WORDS, HALVES, CENTRED>
{
    const ROWS: usize = MR * S::LANES;
    const STRIDE: usize = BLOCK_PANELS * Self::ROWS;
    const CODE_WORDS: usize = if WORDS { Elements::Words } else { Elements::Bytes }.span_words();
    const RECORD: usize = record::CODES + Self::CODE_WORDS;
    const GROUPS: usize = if HALVES { 16 } else { 8 };
    /// Whether a group is summed in 16 bits. Its centred sum fits, so it does no harm that partial sums wrap.
    const SHORT: bool = !WORDS && matches!(S::MULTIPLY, Multiply::BytePairs);

    /// Multiplies as many of the block's columns as fill whole tiles, and returns the other columns' sums.
    #[inline(always)]
    fn cover<'s>(s: S, block: &mut Block, biased: bool, sums: &'s mut [f32]) -> &'s mut [f32] {
        let vectors = block.depth / 32;
        let tile = inlined!(|panel: &[f32], records: &[f32], sums: &mut [f32]| {
            Tile::<S, NR, WORDS, HALVES, CENTRED> { s, records }.run(panel, vectors, biased, sums);
        });
        block.tiles([NR, Self::RECORD, Self::ROWS], sums, tile)
    }

    /// Word `at` of column `n`'s record.
    #[inline(always)]
    fn word(&self, n: usize, at: usize) -> f32 {
        self.records[n * Self::RECORD + at]
    }

    /// Adds the first `vectors` times 32 elements.
    #[inline(always)]
    fn run(&self, panel: &[f32], vectors: usize, biased: bool, sums: &mut [f32]) {
        let (s, vectors) = (self.s, vectors.min(8));
        let (panel, biases) = panel.split_at((Self::CODE_WORDS + Self::GROUPS) * Self::ROWS);
        let sums = &mut sums[..(NR - 1) * Self::STRIDE + Self::ROWS];
        for group in 0..vectors << usize::from(HALVES) {
            let (g, half) = if HALVES { (group / 2 % 8, group % 2) } else { (group % 8, 0) };
            self.ask_for_next_tile(sums, group);
            let totals = self.group(panel, g, half);
            let scales: [S::F; MR] = tile::load(s, &panel[(Self::CODE_WORDS + 8 * half + g) * Self::ROWS..]);
            for n in 0..NR {
                let step = s.splat(self.word(n, record::SCALES + g));
                for m in 0..MR {
                    let total = s.to_floats(if Self::SHORT { reduce::widen(s, totals[n][m]) } else { totals[n][m] });
                    let sum = &mut sums[n * Self::STRIDE + m * S::LANES..];
                    s.store(s.mul_add(total, s.mul(scales[m], step), s.load(sum)), sum);
                }
            }
        }
        if biased {
            self.add_biases(&biases[..Self::GROUPS * Self::ROWS], vectors, sums);
        }
    }

    /// Prefetches one group's share of the records and sums of the columns that follow.
    #[inline(always)]
    fn ask_for_next_tile(&self, sums: &[f32], group: usize) {
        let (records, lines) = (4 * NR * Self::RECORD, Self::ROWS.div_ceil(16));
        let share = records.div_ceil(64 * Self::GROUPS);
        for line in 0..share {
            prefetch(self.records, records + 64 * (share * group + line));
        }
        for line in 0..lines {
            prefetch(sums, 4 * (NR + group % NR.next_power_of_two()) * Self::STRIDE + 64 * line);
        }
    }

    /// The integer sums of one group: the 32 elements from `32 * g` on, or that `half` of them.
    #[inline(always)]
    fn group(&self, panel: &[f32], g: usize, half: usize) -> [[S::I; MR]; NR] {
        let s = self.s;
        let mut totals = [[s.splat32(0); MR]; NR];
        if CENTRED {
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
        runs!(true => 0, WORDS || !HALVES => 8, WORDS && !HALVES => 16, WORDS && !HALVES => 24);
        totals
    }

    #[inline(always)]
    fn step(&self, totals: &mut [[S::I; MR]; NR], panel: &[f32], at: usize) {
        let s = self.s;
        let weights = [s.load_ints(&panel[at * Self::ROWS..]), s.load_ints(&panel[at * Self::ROWS + S::LANES..])];
        for n in 0..NR {
            let x = s.splat32(self.word(n, record::CODES + at).to_bits());
            for m in 0..MR {
                totals[n][m] = s.pin(if WORDS {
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
        for g in 0..vectors {
            for half in 0..=usize::from(HALVES) {
                let at = 8 * half + g % 8;
                let activations = inlined!(|n| self.word(n, record::SUMS + at));
                tile::step(s, &mut held, tile::load(s, &biases[at * Self::ROWS..]), activations);
            }
        }
        for n in 0..NR {
            tile::store(s, held[n], &mut sums[n * Self::STRIDE..]);
        }
    }
}
