//! The tuned numbers, with a row for each family of CPUs. No result depends on them but by the rounding that each form
//! of product has.

use ggml_fat_tiers::Family;

/// What was tuned for one family.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How far ahead each stream of the dot form is prefetched, in bytes.
    pub stream_ahead: usize,
    /// The same, where a stream is read a whole row at a time.
    pub row_ahead: usize,
    /// The same for the one stream of the strip form.
    pub strip_ahead: usize,
    /// The bytes of weights in a block of the dot form: if the columns take one pass over it, and if they take more and
    /// it must stay in a cache. The streams pause between blocks.
    pub dot_bytes: [usize; 2],
    /// The most columns for which quantised weights take the dot form, with vectors of 128, 256 and 512 bits.
    pub integer_dot_columns: [usize; 3],
    /// The same for those that are decoded in 512-bit vectors. Their records crowd the level 1 cache.
    pub wide_dot_columns: usize,
    /// The same for float weights.
    pub float_dot_columns: [usize; 3],
    /// The same for `BF16` weights where pairs of them are multiplied, since a panel then needs no widening.
    pub paired_dot_columns: usize,
    /// The most columns for which packed weights take the strip form, with vectors of 128, 256 and 512 bits. It decodes
    /// them again for every few columns, which is free only on a core with pipes to spare.
    pub strip_columns: [usize; 3],
    /// The fewest columns for which `F16`, `BF16` and quantised weights go to a matrix unit. Tuned on Emerald Rapids.
    pub matrix_columns: [usize; 3],
    /// Up to this many columns, and no more than a panel has rows, the tile form waits for memory:
    /// it takes one panel at a time, and prefetches the next
    /// one's rows whole, in the order of their addresses.
    pub streamed_columns: usize,
    /// The most columns in a part: enough to hide the cost of filling panels, with sums that stay in the level 2 cache.
    pub part_columns: usize,
    /// The most bytes of integer panels in a block, and of float ones.
    pub block_bytes: [usize; 2],
    /// The multiply-adds from which a product is worth sharing between threads.
    pub shared_work: usize,
}

/// Tuned on Zen 3.
const AMD: Tuning = Tuning {
    stream_ahead: 768,
    row_ahead: 2048,
    strip_ahead: 4096,
    dot_bytes: [64 << 10; 2],
    integer_dot_columns: [8, 12, 4],
    wide_dot_columns: 6,
    float_dot_columns: [6, 24, 12],
    paired_dot_columns: 12,
    strip_columns: [12, 20, 24],
    matrix_columns: [56, 13, 40],
    streamed_columns: 32,
    part_columns: 288,
    block_bytes: [40 << 10, 128 << 10],
    shared_work: 32 << 10,
};

/// Tuned on an EPYC, whose memory is further away in bytes than Zen 3's.
const ZEN5: Tuning = Tuning {
    stream_ahead: 2048,
    strip_ahead: 8192,
    dot_bytes: [1 << 20, 64 << 10],
    wide_dot_columns: 8,
    strip_columns: [12, 20, usize::MAX],
    float_dot_columns: [6, 24, 24],
    ..AMD
};

/// Tuned on an Ice Lake server.
const INTEL: Tuning = Tuning {
    stream_ahead: 1280,
    integer_dot_columns: [8, 12, 3],
    part_columns: 512,
    block_bytes: [40 << 10, 64 << 10],
    ..AMD
};

/// Never timed.
#[cfg(target_arch = "aarch64")]
const ARM: Tuning = Tuning {
    integer_dot_columns: [1; 3],
    float_dot_columns: [3; 3],
    strip_columns: [4; 3],
    block_bytes: [128 << 10; 2],
    ..AMD
};

impl Tuning {
    /// This CPU's row.
    #[inline]
    pub fn current() -> &'static Self {
        match Family::current() {
            Family::Amd => &AMD,
            Family::Zen5 => &ZEN5,
            Family::Intel => &INTEL,
            #[cfg(target_arch = "aarch64")]
            Family::Arm => &ARM,
        }
    }
}
