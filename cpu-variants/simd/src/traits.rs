//! What a kernel may ask of a vector unit. A "quad" is an aligned 16-byte part of a vector.

use bytemuck::{Pod, bytes_of, bytes_of_mut};

/// Reads a `V` from the start of `from`.
#[inline]
pub(crate) fn read<V: Pod, E: Pod>(from: &[E]) -> V {
    let from = &from[..size_of::<V>() / size_of::<E>()];
    const { assert!(size_of::<V>().is_multiple_of(size_of::<E>())) };
    // SAFETY: `from` has exactly the bytes of a `V`, and any bytes are a valid `Pod`.
    unsafe { from.as_ptr().cast::<V>().read_unaligned() }
}

/// Writes `value` to the start of `to`.
#[inline]
pub(crate) fn write<V: Pod, E: Pod>(value: V, to: &mut [E]) {
    let to = &mut to[..size_of::<V>() / size_of::<E>()];
    const { assert!(size_of::<V>().is_multiple_of(size_of::<E>())) };
    // SAFETY: `to` has exactly the bytes of a `V`, and any bytes are a valid `Pod`.
    unsafe { to.as_mut_ptr().cast::<V>().write_unaligned(value) }
}

/// Vectors of `f32`. Loads and stores use the start of their slice, and panic if it is too short.
pub trait Floats: Copy {
    /// The 32-bit lanes in a vector: 4, 8 or 16.
    const LANES: usize;
    /// The vector.
    type F: Pod;

    /// Loads the bits of a vector.
    #[inline(always)]
    fn load<E: Pod>(self, from: &[E]) -> Self::F {
        read(from)
    }
    /// Stores the bits of a vector.
    #[inline(always)]
    fn store<E: Pod>(self, a: Self::F, to: &mut [E]) {
        write(a, to);
    }
    /// Loads quad `j` from `j * stride` bytes past `from`.
    ///
    /// # Safety
    ///
    /// Each of those quads must be readable.
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> Self::F;
    /// [`read_quads`](Self::read_quads) at `from`, and 16 bytes later.
    ///
    /// # Safety
    ///
    /// Each of those quads must be readable.
    #[inline(always)]
    unsafe fn read_pairs(self, from: *const u8, stride: usize) -> [Self::F; 2] {
        // SAFETY: the caller's promise.
        unsafe { [self.read_quads(from, stride), self.read_quads(from.add(16), stride)] }
    }
    /// Loads quad `j` from `from[j * stride..]`.
    #[inline(always)]
    fn load_quads(self, from: &[f32], stride: usize) -> Self::F {
        let last = &from[stride.saturating_mul(Self::LANES / 4 - 1)..];
        assert!(last.len() >= 4);
        // SAFETY: the last quad is inside `from`, and the others lie before it.
        unsafe { self.read_quads(from.as_ptr().cast(), stride.wrapping_mul(4)) }
    }
    /// [`load_quads`](Self::load_quads) from `from`, and from four floats later.
    #[inline(always)]
    fn load_pairs(self, from: &[f32], stride: usize) -> [Self::F; 2] {
        let last = &from[stride.saturating_mul(Self::LANES / 4 - 1)..];
        assert!(last.len() >= 8);
        // SAFETY: the last two quads are inside `from`, and the others lie before them.
        unsafe { self.read_pairs(from.as_ptr().cast(), stride.wrapping_mul(4)) }
    }
    /// Loads `QUADS` quads from each of as many rows as there are lanes, `stride` bytes apart. Vector `[q][i]` has word
    /// `4 * q + i` of each row, in that row's lane.
    #[inline(always)]
    fn load_rows<const QUADS: usize>(self, from: &[u8], stride: usize) -> [[Self::F; 4]; QUADS] {
        let last = &from[stride.saturating_mul(Self::LANES - 1)..];
        assert!(last.len() >= 16 * QUADS);
        let mut words = [[self.splat(0.0); 4]; QUADS];
        // A row's quads are read together. Rows may compete for one cache set, and would not stay for a second visit.
        for row in 0..4 {
            // SAFETY: this reads quads of rows `row`, `row + 4` and so on. The last row's are inside `from`.
            unsafe {
                let at = from.as_ptr().add(row * stride);
                for pair in 0..QUADS / 2 {
                    [words[2 * pair][row], words[2 * pair + 1][row]] = self.read_pairs(at.add(32 * pair), 4 * stride);
                }
                if QUADS % 2 == 1 {
                    words[QUADS - 1][row] = self.read_quads(at.add(16 * (QUADS - 1)), 4 * stride);
                }
            }
        }
        for q in 0..QUADS {
            words[q] = self.transpose_quads(words[q]);
        }
        words
    }
    /// Loads and widens IEEE halves.
    fn load_f16(self, from: &[u8]) -> Self::F;
    /// Loads and widens bfloat16s.
    fn load_bf16(self, from: &[u8]) -> Self::F;
    /// Loads and converts signed bytes.
    fn load_i8(self, from: &[u8]) -> Self::F;
    /// The IEEE half `bits` in every lane.
    #[inline(always)]
    fn splat_f16(self, bits: u16) -> Self::F {
        self.load_f16(bytemuck::bytes_of(&[bits; 16]))
    }
    /// Widens the IEEE half in the low 16 bits of each lane, and the one in its high 16 bits.
    fn split_f16(self, a: Self::F) -> [Self::F; 2];
    /// The same for bfloat16s.
    fn split_bf16(self, a: Self::F) -> [Self::F; 2];
    /// Rounds to IEEE halves, ties to even, and stores them.
    fn store_f16(self, a: Self::F, to: &mut [u8]);
    /// Rounds to bfloat16s, ties to even, and stores them.
    fn store_bf16(self, a: Self::F, to: &mut [u8]);

    /// `x` in every lane.
    fn splat(self, x: f32) -> Self::F;
    /// `a + b`
    fn add(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a - b`
    fn sub(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b`
    fn mul(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a / b`
    fn div(self, a: Self::F, b: Self::F) -> Self::F;
    /// `a * b + c`, with one rounding or two.
    fn mul_add(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F;
    /// `a` itself, complete before any later load. The scheduler would otherwise start loads early, and spill a tile
    /// that fills every register.
    #[inline(always)]
    fn settle(self, a: Self::F) -> Self::F {
        a
    }
    /// `if a < b { a } else { b }`, so a NaN in `b` is kept.
    fn min(self, a: Self::F, b: Self::F) -> Self::F;
    /// `if a > b { a } else { b }`, so a NaN in `b` is kept.
    fn max(self, a: Self::F, b: Self::F) -> Self::F;
    /// `|a|`
    fn abs(self, a: Self::F) -> Self::F;
    /// `if a < b { then } else { otherwise }`
    fn if_less(self, a: Self::F, b: Self::F, then: Self::F, otherwise: Self::F) -> Self::F;
    /// Shifts each lane's bits left by 23, so that its low bits become an exponent.
    fn low_bits_to_exponent(self, a: Self::F) -> Self::F;
    /// Exchanges lanes 0 and 1, 2 and 3, and so on.
    fn swap_pairs(self, a: Self::F) -> Self::F;
    /// In each quad, `[a0, a2, b0, b2]` and `[a1, a3, b1, b3]`.
    fn unzip(self, a: Self::F, b: Self::F) -> [Self::F; 2];
    /// Transposes the 4 x 4 matrix that the four vectors form in each quad.
    fn transpose_quads(self, rows: [Self::F; 4]) -> [Self::F; 4];
    /// The sum of the lanes, in some fixed order.
    fn sum(self, a: Self::F) -> f32;
    /// The sums of the lanes of four vectors.
    fn sum4(self, a: [Self::F; 4]) -> [f32; 4];
    /// The greatest lane, if none is NaN.
    fn greatest(self, a: Self::F) -> f32;
}

/// The best way that a vector unit has to multiply small integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Multiply {
    /// Only [`Ints::mul_words`] is one instruction.
    Words,
    /// [`Ints::mul_byte_pairs`] is too.
    BytePairs,
    /// [`Ints::add_byte_quads`] is too.
    ByteQuads,
}

/// Vectors of integers, as wide as the vectors of floats. A number in a name is the lane width in bits.
pub trait Ints: Floats {
    /// Which multiplies are fast.
    const MULTIPLY: Multiply;
    /// The vector.
    type I: Pod;

    /// Loads the bits of a vector.
    #[inline(always)]
    fn load_ints<E: Pod>(self, from: &[E]) -> Self::I {
        read(from)
    }
    /// Stores the bits of a vector.
    #[inline(always)]
    fn store_ints<E: Pod>(self, a: Self::I, to: &mut [E]) {
        write(a, to);
    }
    /// `x` in every 32-bit lane.
    fn splat32(self, x: u32) -> Self::I;
    /// `x` in every byte.
    #[inline(always)]
    fn splat8(self, x: u8) -> Self::I {
        self.splat32(u32::from_ne_bytes([x; 4]))
    }
    /// `a` itself, but opaque to the optimiser, which would otherwise regroup a chain of sums and spill it.
    fn pin(self, a: Self::I) -> Self::I;
    /// Wrapping sum.
    fn add16(self, a: Self::I, b: Self::I) -> Self::I;
    /// Wrapping sum.
    fn add32(self, a: Self::I, b: Self::I) -> Self::I;
    /// Bitwise and.
    fn and(self, a: Self::I, b: Self::I) -> Self::I;
    /// Bitwise or.
    fn or(self, a: Self::I, b: Self::I) -> Self::I;
    /// Bitwise exclusive or.
    fn xor(self, a: Self::I, b: Self::I) -> Self::I;
    /// Wrapping sum.
    fn add8(self, a: Self::I, b: Self::I) -> Self::I;
    /// Wrapping difference.
    fn sub8(self, a: Self::I, b: Self::I) -> Self::I;
    /// Each byte of `index`, which must be below 16, picks a byte from the same quad of `table`.
    fn lookup8(self, table: Self::I, index: Self::I) -> Self::I;
    /// Whether [`lookup128`](Self::lookup128) and [`if_any8`](Self::if_any8) take no more than two instructions.
    const BYTE_TABLES: bool = false;
    /// The low seven bits of each byte of `index` pick one of the first 128 bytes of `table`.
    #[inline(always)]
    fn lookup128(self, table: &[u8], index: Self::I) -> Self::I {
        look_up_each(table, index)
    }
    /// For each byte, `if a & mask != 0 { then } else { otherwise }`.
    #[inline(always)]
    fn if_any8(self, a: Self::I, mask: Self::I, then: Self::I, otherwise: Self::I) -> Self::I {
        let (flags, mut picked) = (self.and(a, mask), otherwise);
        let bytes = bytes_of(&flags).iter().zip(bytes_of(&then)).zip(bytes_of_mut(&mut picked));
        bytes.filter(|((flag, _), _)| **flag != 0).for_each(|((_, then), picked)| *picked = *then);
        picked
    }
    /// Left shift.
    fn shl16(self, a: Self::I, bits: i32) -> Self::I;
    /// Logical right shift.
    fn shr16(self, a: Self::I, bits: i32) -> Self::I;
    /// Arithmetic right shift.
    fn sar16(self, a: Self::I, bits: i32) -> Self::I;
    /// Left shift.
    fn shl32(self, a: Self::I, bits: i32) -> Self::I;
    /// Logical right shift.
    fn shr32(self, a: Self::I, bits: i32) -> Self::I;
    /// Arithmetic right shift.
    fn sar32(self, a: Self::I, bits: i32) -> Self::I;
    /// The `width` bits from bit `from` of each byte, moved to bit `to`. They must lie in the byte at both places.
    #[inline(always)]
    fn bits8(self, a: Self::I, from: usize, width: usize, to: usize) -> Self::I {
        let moved = if from >= to { self.shr16(a, (from - to) as i32) } else { self.shl16(a, (to - from) as i32) };
        self.and(moved, self.splat8(((1 << width) - 1) << to))
    }
    /// The first 16 bytes of `from`, in every quad.
    fn repeat_quad(self, from: &[u8]) -> Self::I;
    /// Converts signed 32-bit lanes.
    fn to_floats(self, a: Self::I) -> Self::F;
    /// The lanes of four vectors, in order, as the nearest signed bytes, with ties to even. A lane that fits no 32 bits
    /// gives -128. It is fast only with 16 lanes.
    #[inline(always)]
    fn nearest_bytes(self, a: [Self::F; 4]) -> Self::I {
        let mut bytes = self.splat32(0);
        for (byte, x) in bytes_of_mut(&mut bytes).iter_mut().zip(bytemuck::cast_slice::<_, f32>(&a)) {
            *byte = if x.abs() < 2_147_483_648.0 { x.round_ties_even() as i8 as u8 } else { 128 };
        }
        bytes
    }
    /// Multiplies signed 16-bit lanes, and adds neighbouring products into 32 bits.
    fn mul_words(self, a: Self::I, b: Self::I) -> Self::I;
    /// Adds [`mul_words`](Self::mul_words) to `sums`, wrapping. It is one instruction where `add_byte_quads` is.
    #[inline(always)]
    fn add_word_pairs(self, sums: Self::I, a: Self::I, b: Self::I) -> Self::I {
        self.add32(sums, self.mul_words(a, b))
    }
    /// Multiplies unsigned by signed bytes, and adds neighbouring products into 16 bits, saturating.
    fn mul_byte_pairs(self, unsigned: Self::I, signed: Self::I) -> Self::I;
    /// Multiplies unsigned by signed bytes, and adds each four products to a 32-bit lane of `sums`. Exact.
    fn add_byte_quads(self, sums: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I;
    /// Whether [`add_signed_quads`](Self::add_signed_quads) is one instruction.
    const SIGNED_QUADS: bool = false;
    /// The same for signed by signed bytes. No byte of `x` may be -128.
    #[inline(always)]
    fn add_signed_quads(self, sums: Self::I, a: Self::I, x: Self::I) -> Self::I {
        signed_quads_by_pairs(self, sums, a, x)
    }
    /// `a * b + c`, with the product not rounded. Only a unit with [`Multiply::ByteQuads`] is sure to have it.
    #[inline(always)]
    fn fused_mul_add(self, a: Self::F, b: Self::F, c: Self::F) -> Self::F {
        self.mul_add(a, b, c)
    }
    /// Whether [`add_bf16_pairs`](Self::add_bf16_pairs) is one instruction.
    const BF16: bool = false;
    /// Multiplies bfloat16 lanes, and adds each two products to a lane of `sums`. Subnormals may count as zero.
    fn add_bf16_pairs(self, sums: Self::F, a: Self::I, b: Self::I) -> Self::F;
}

/// Vectors of exactly 32 bytes, in two quads, with what it takes to decode and encode quantised blocks.
pub trait Eight: Ints {
    /// Whether a vector is a single register.
    const IS_WHOLE: bool = false;

    /// All ones where equal, else zero.
    fn equal8(self, a: Self::I, b: Self::I) -> Self::I;
    /// All ones where signed `a` is greater, else zero.
    fn greater8(self, a: Self::I, b: Self::I) -> Self::I;
    /// Wrapping magnitude, so -128 gives 128 when read as unsigned.
    fn abs8(self, a: Self::I) -> Self::I;
    /// `a` times the sign (-1, 0 or 1) of `sign`, wrapping.
    fn times_sign8(self, a: Self::I, sign: Self::I) -> Self::I;
    /// Wrapping product.
    fn mul16(self, a: Self::I, b: Self::I) -> Self::I;
    /// Logical right shift of each lane by its own count, below 32.
    fn shr_each32(self, a: Self::I, bits: [u32; 8]) -> Self::I;
    /// In each quad, the first eight bytes of `a` and `b` in turn, and the last eight.
    fn zip8(self, a: Self::I, b: Self::I) -> [Self::I; 2];
    /// In each quad, `[a0, b0, a1, b1]` and `[a2, b2, a3, b3]`.
    fn zip32(self, a: Self::I, b: Self::I) -> [Self::I; 2];
    /// In each quad, `[a0, b0]` and `[a1, b1]`.
    fn zip64(self, a: Self::I, b: Self::I) -> [Self::I; 2];
    /// The low quads of `a` and `b`, and their high quads.
    fn zip128(self, a: Self::I, b: Self::I) -> [Self::I; 2];
    /// The first 16 bytes of `low`, then the first 16 of `high`.
    fn join_quads(self, low: &[u8], high: &[u8]) -> Self::I;
    /// In each quad, byte `2 * pair` eight times, then the byte after it eight times. `pair` is below 8.
    #[inline(always)]
    fn spread_pair(self, a: Self::I, pair: usize) -> Self::I {
        look_up_pair(self, a, pair)
    }
    /// The eight signed bytes of `bytes`, in 32-bit lanes.
    fn widen8(self, bytes: u64) -> Self::I;
    /// The first eight 16-bit words of `from`, zero-extended to 32-bit lanes.
    fn widen16(self, from: &[u8]) -> Self::I;
    /// Eight IEEE halves, widened.
    fn halves_to_floats(self, halves: [u16; 8]) -> Self::F;
    /// The IEEE half at byte `at` of each eighth of `from`, widened.
    #[inline(always)]
    fn half_of_each(self, from: &[u8], at: usize) -> Self::F {
        macro_rules! halves {
            ($($g:literal)*) => { [$(read(&from[from.len() / 8 * $g + at..])),*] };
        }
        self.halves_to_floats(halves!(0 1 2 3 4 5 6 7))
    }
    /// Rounds to the nearest integer, ties to even. A lane that does not fit gives `i32::MIN`.
    fn round(self, a: Self::F) -> Self::I;
    /// The 32-bit lanes of four vectors, in order, saturated to signed bytes.
    fn narrow_to_bytes(self, a: [Self::I; 4]) -> Self::I;
    /// The 32-bit lanes of two vectors, in order, saturated to signed 16-bit words.
    fn narrow_to_words(self, a: [Self::I; 2]) -> Self::I;

    /// Byte `i` of each quad holds bits `2 * i` and `2 * i + 1` of that quad's word.
    #[inline(always)]
    fn crumbs(self, words: [u32; 2]) -> Self::I {
        let bytes = self.and(self.widen8(bytemuck::cast(words)), self.splat32(0xff));
        let nibbles = self.or(bytes, self.shl32(bytes, 12));
        self.and(self.or(nibbles, self.shl32(nibbles, 6)), self.splat8(3))
    }
}

/// Vectors of exactly 64 bytes, with what it takes to decode quantised blocks along a row.
pub trait Sixteen: Ints {
    /// The unit for each half of a vector.
    type Half: Eight;

    /// The unit for each half of a vector.
    fn half(self) -> Self::Half;
    /// The first 32 bytes of `low`, then the first 32 of `high`.
    #[inline(always)]
    fn join_halves(self, low: &[u8], high: &[u8]) -> Self::I {
        bytemuck::cast([self.half().load_ints(low), self.half().load_ints(high)])
    }
    /// Logical right shift of each quad's 32-bit lanes by its own count, below 32.
    fn shr_quads(self, a: Self::I, bits: [u32; 4]) -> Self::I;
    /// Byte `i` is all ones if bit `i` is set, else zero.
    fn flags8(self, bits: u64) -> Self::I;
    /// In each 32-bit lane, byte `i` is byte `sources[i]` of `from`, or if that is `None`, stays what it is in `into`.
    fn place8(self, into: Self::I, from: Self::I, sources: [Option<u8>; 4]) -> Self::I;
    /// The IEEE half that starts each of eight blocks of `BLOCK` bytes, widened: those of the first four in both of the
    /// first two quads, and the others' in the last two. `BLOCK` is even, and no multiple of 16.
    fn block_halves<const BLOCK: usize>(self, from: &[u8]) -> Self::F;
}

/// [`Ints::add_signed_quads`] from the products of the low seven bits and of the signs. Neither saturates.
#[inline(always)]
pub(crate) fn signed_quads_by_pairs<S: Ints>(s: S, sums: S::I, a: S::I, x: S::I) -> S::I {
    let low = s.mul_byte_pairs(s.and(a, s.splat8(127)), x);
    let signs = s.mul_byte_pairs(s.and(a, s.splat8(128)), s.sub8(s.splat8(0), x));
    s.add_word_pairs(sums, s.add16(low, signs), s.splat32(0x1_0001))
}

/// [`Ints::lookup128`], a byte at a time.
#[inline]
pub(crate) fn look_up_each<V: Pod>(table: &[u8], mut index: V) -> V {
    for byte in bytes_of_mut(&mut index) {
        *byte = table[usize::from(*byte % 128)];
    }
    index
}

/// [`Eight::spread_pair`] by a byte shuffle.
#[inline(always)]
pub(crate) fn look_up_pair<E: Eight>(e: E, a: E::I, pair: usize) -> E::I {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let first = 2 * pair as u64 * ONES;
    e.lookup8(a, e.load_ints(&[first, first + ONES, first, first + ONES]))
}
