//! What the machine can do at best with one tier's instructions.

use ggml_fat_simd::{Floats, Ints, Isa, Multiply};
use ggml_fat_tiers::{Tier, Token, table, with_every_token};
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// Independent sums: enough to hide any latency, in sixteen registers.
const SUMS: usize = 12;
const STEPS: usize = 1 << 21;
/// The quickest counts.
const ROUNDS: usize = 30;
/// More than any cache holds.
pub const UNCACHED_BYTES: usize = 640 << 20;

/// Rates for all threads together.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Multiply-adds a second, in `f32`.
    pub floats: f64,
    /// In 16-bit integers, which serve where 8-bit ones could saturate.
    pub words: f64,
    /// In 8-bit integers, summed in the fastest way that the tier has.
    pub bytes: f64,
    /// Bytes a second, read from memory.
    pub memory: f64,
    /// Whether the tier multiplies any bytes without saturating.
    pub exact_bytes: bool,
}

impl Limits {
    /// `None` if this CPU cannot run the tier.
    pub fn measure(tier: &Tier, threads: usize) -> Option<Self> {
        Self::measure_on(tier, threads, UNCACHED_BYTES)
    }

    /// Like [`measure`](Self::measure), but reads so many `bytes` of memory.
    pub fn measure_on(tier: &Tier, threads: usize, bytes: usize) -> Option<Self> {
        macro_rules! find {
            ($($token:ident)*) => {$(
                if table::$token::TIER == tier {
                    return table::$token::detect().map(|isa| measure(isa, threads, bytes));
                }
            )*};
        }
        with_every_token!(find);
        None
    }
}

fn measure<T: Isa>(isa: T, threads: usize, size: usize) -> Limits {
    macro_rules! rate {
        ($per_step:expr, $start:expr, |$sum:ident, $x:ident| $step:expr) => {
            on_threads(threads, $per_step * SUMS * STEPS, &|_| {
                isa.run(
                    #[inline(always)]
                    || {
                        let (mut sums, $x) = black_box(([$start; SUMS], $start));
                        for _ in 0..STEPS {
                            for $sum in &mut sums {
                                *$sum = $step;
                            }
                        }
                        black_box(sums);
                    },
                );
            })
        };
    }
    // Each product takes its own sum as an operand, so that the optimiser cannot share it.
    let floats = rate!(T::Floats::LANES, isa.floats().splat(0.0), |sum, x| isa.floats().mul_add(*sum, x, x));
    let words = rate!(2 * T::Ints::LANES, isa.ints().splat32(1), |sum, x| match T::Ints::MULTIPLY {
        Multiply::ByteQuads => isa.ints().add_word_pairs(*sum, x, x),
        _ => isa.ints().add_word_pairs(x, *sum, x),
    });
    let bytes = match T::Ints::MULTIPLY {
        Multiply::Words => words,
        Multiply::BytePairs => rate!(4 * T::Ints::LANES, isa.ints().splat32(1), |sum, x| isa
            .ints()
            .add16(x, isa.ints().mul_byte_pairs(*sum, x))),
        Multiply::ByteQuads => {
            rate!(4 * T::Ints::LANES, isa.ints().splat32(1), |sum, x| isa.ints().add_byte_quads(*sum, x, x))
        }
    };
    Limits {
        floats,
        words,
        bytes,
        memory: memory(threads, size),
        exact_bytes: T::Ints::MULTIPLY == Multiply::ByteQuads,
    }
}

/// Each thread reads a word of every cache line, in four streams, which keep more misses in flight than one.
fn memory(threads: usize, size: usize) -> f64 {
    let data = vec![[1_u64; 8]; size / 64];
    let quarter = data.len() / threads / 4;
    on_threads(threads, 4 * quarter * 64, &|thread| {
        let [a, b, c, d] = [0, 1, 2, 3].map(|stream| &data[(4 * thread + stream) * quarter..][..quarter]);
        black_box((0..quarter).fold(0, |bits, line| bits ^ a[line][0] ^ b[line][0] ^ c[line][0] ^ d[line][0]));
    })
}

/// The threads last through all rounds, and spin between them: the system is slow to give a new one a core of its own.
fn on_threads(threads: usize, amount: usize, work: &(dyn Fn(usize) + Sync)) -> f64 {
    let arrived = AtomicUsize::new(0);
    let rounds = |thread: usize| {
        let round = |round: usize| {
            let start = Instant::now();
            work(thread);
            arrived.fetch_add(1, Relaxed);
            while arrived.load(Relaxed) < round * threads {
                std::hint::spin_loop();
            }
            start.elapsed().as_secs_f64()
        };
        (1..=ROUNDS).map(round).collect::<Vec<_>>()
    };
    let slowest = std::thread::scope(|scope| {
        let all: Vec<_> = (0..threads).map(|thread| scope.spawn(move || rounds(thread))).collect();
        let times = all.into_iter().map(|thread| thread.join().expect("the work does not panic"));
        times.reduce(|a, b| a.iter().zip(b).map(|(a, b)| a.max(b)).collect())
    });
    (threads * amount) as f64 / slowest.into_iter().flatten().fold(f64::INFINITY, f64::min)
}
