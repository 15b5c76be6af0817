//! Decoding a span of one row into 64-byte vectors.
//!
//! The codes come as four vectors. Vector `v` has the 32 codes from `32 * v` on, then those 128 later. Once the quads of
//! the four are transposed, each lane holds 16 codes that share a scale: lane `4 * q + v` has half `q % 2` of group
//! `v + 4 * (q / 2)`. Scales and biases come in that order. Codes are unsigned; those of a biased format have no centre.

use super::table::{FP4_CENTRE, IQ4_CENTRE, look_up};
use super::{Format, bits, k, legacy, read, table, times};
use bytemuck::{bytes_of, cast};
use ggml_fat_formats::codebook::{FP4, IQ4};
use ggml_fat_simd::{Eight, Ints, Sixteen};

/// A format that has such a decoder.
pub trait Wide: Format {
    /// The scales and any biases. Unless the format has halves, a group's bias is in the lane of its second half, and the
    /// other lane holds something as finite as the scale.
    fn factors<S: Sixteen>(s: S, span: &[u8]) -> [S::F; 2];
    fn vector<S: Sixteen>(s: S, span: &[u8], v: usize) -> S::I;
}

/// Defines the decoders from rows of the form `Format: factors, code vector;`, and a macro that picks among them.
macro_rules! decoders {
    ($d:tt |$s:ident, $span:ident, $v:ident| $($family:ident::$name:ident: $factors:expr, $vector:expr;)*) => {
        $(impl Wide for $family::$name {
            #[inline(always)]
            fn factors<S: Sixteen>($s: S, $span: &[u8]) -> [S::F; 2] {
                $factors
            }

            #[inline(always)]
            fn vector<S: Sixteen>($s: S, $span: &[u8], $v: usize) -> S::I {
                $vector
            }
        })*

        /// Like [`with_format`](super::with_format), for the formats that are [`Wide`].
        macro_rules! with_wide {
            ($d dtype:expr, $d F:ident => $d body:expr, $d otherwise:expr) => {
                $crate::weights::with_format!(@ $d dtype, $d F, $d body, $d otherwise; $($family::$name),*)
            };
        }
        pub(crate) use with_wide;
    };
}

decoders! { $ |s, span, v|
    legacy::Q4_0: [s.block_halves::<18>(span); 2], nibbles(s, span, [2, 18], v);
    legacy::Q4_1: [s.block_halves::<20>(span), s.block_halves::<20>(&span[2..])], nibbles(s, span, [4, 20], v);
    legacy::Q5_0: [s.block_halves::<22>(span); 2], five_bits(s, span, 2, v);
    legacy::Q5_1: [s.block_halves::<24>(span), s.block_halves::<24>(&span[2..])], five_bits(s, span, 4, v);
    legacy::Q8_0: [s.block_halves::<34>(span); 2],
        s.xor(s.join_halves(&span[34 * v + 2..], &span[34 * (v + 4) + 2..]), s.splat8(128));
    k::Q2_K: from_head::<S, Self>(s, span), plane::<S, 2, 32>(s, span, 16, v, 0);
    k::Q3_K: from_head::<S, Self>(s, span), s.or(plane::<S, 2, 32>(s, span, 32, v, 0), plane::<S, 1, 32>(s, span, 0, v, 2));
    k::Q4_K: six_bit_fields(s, span), plane::<S, 4, 32>(s, span, 16, v, 0);
    k::Q5_K: six_bit_fields(s, span), s.or(plane::<S, 4, 32>(s, span, 48, v, 0), plane::<S, 1, 32>(s, span, 16, v, 4));
    k::Q6_K: [times(s, s.splat_f16(read(span, 208)), signed_bytes(s, &span[192..])); 2],
        s.or(plane::<S, 4, 64>(s, span, 0, v, 0), plane::<S, 2, 32>(s, span, 128, v, 4));
    table::IQ4_NL: [s.block_halves::<18>(span); 2], look_up(s, &IQ4, 128, nibbles(s, span, [2, 18], v));
    table::IQ4_XS: from_head::<S, Self>(s, span), look_up(s, &IQ4, IQ4_CENTRE, nibbles(s, span, [8, 16], v));
    table::MXFP4: from_head::<S, Self>(s, span), look_up(s, &FP4, FP4_CENTRE, nibbles(s, span, [1, 17], v));
}

/// Puts the floats of each group's two halves in the order of the lanes.
#[inline(always)]
pub fn by_lanes<S: Sixteen>(s: S, [first, second]: [[f32; 8]; 2]) -> S::F {
    cast(s.half().zip128(cast(first), cast(second)))
}

/// The factors from the format's own head.
#[inline(always)]
fn from_head<S: Sixteen, F: Format>(s: S, span: &[u8]) -> [S::F; 2] {
    let head = F::head(s.half(), span);
    [by_lanes(s, cast(head.scales)), by_lanes(s, cast(head.biases))]
}

/// The first 16 bytes of `from`, one for each half of each group.
#[inline(always)]
fn signed_bytes<S: Sixteen>(s: S, from: &[u8]) -> S::I {
    const ORDER: [u32; 16] = [0, 2, 4, 6, 1, 3, 5, 7, 8, 10, 12, 14, 9, 11, 13, 15];
    s.sar32(s.lookup8(s.repeat_quad(from), s.shl32(s.load_ints(&ORDER), 24)), 24)
}

/// The factors of `Q4_K` and `Q5_K`. Scales are worked out in the even quads, and minimums beside them in the odd ones.
#[inline(always)]
fn six_bit_fields<S: Sixteen>(s: S, span: &[u8]) -> [S::F; 2] {
    // For each lane, the byte with its low bits, and above that the byte with its two high ones.
    const BYTES: [[u32; 4]; 4] = [
        [0x404, 0x505, 0x606, 0x707],
        [0x808, 0x909, 0xa0a, 0xb0b],
        [0x40c, 0x50d, 0x60e, 0x70f],
        [0x80c, 0x90d, 0xa0e, 0xb0f],
    ];
    const UNITS: [[u16; 4]; 8] = [[0x100; 4], [0x302; 4], [0x100; 4], [0x302; 4], [0; 4], [0; 4], [0; 4], [0; 4]];
    let header = s.repeat_quad(span);
    let bytes = s.lookup8(header, s.load_ints(&BYTES));
    let low = s.and(s.shr_quads(bytes, [0, 0, 0, 4]), s.splat32(0xf));
    let fields = s.or(low, s.and(s.shr_quads(bytes, [0, 0, 10, 10]), s.splat32(0x30)));
    let both = times(s, s.load_f16(bytes_of(&s.lookup8(header, s.load_ints(&UNITS)))), fields);
    let [first, _, second, _]: [[f32; 4]; 4] = cast(both);
    [cast([first, first, second, second]), s.mul(both, s.splat(-1.0))]
}

/// Code vector `v` of a `plane<WIDTH, RUN>` of 256 codes that starts at `at`, moved to bit `to`.
#[inline(always)]
fn plane<S: Sixteen, const WIDTH: usize, const RUN: usize>(s: S, span: &[u8], at: usize, v: usize, to: usize) -> S::I {
    let (code, fields) = (32 * v, 8 / WIDTH);
    let from = &span[at + code / (RUN * fields) * RUN + code % RUN..];
    let bytes = if WIDTH == 1 {
        s.shr_quads(s.join_halves(from, from), [0, 0, 4, 4])
    } else {
        s.join_halves(from, &from[16 * WIDTH..])
    };
    bits(s, bytes, code / RUN % fields * WIDTH, WIDTH, to)
}

/// Code vector `v` of eight blocks of `block` bytes that each have a `plane<4, 16>` at `at`.
#[inline(always)]
fn nibbles<S: Sixteen>(s: S, span: &[u8], [at, block]: [usize; 2], v: usize) -> S::I {
    let (e, from) = (s.half(), &span[block * v + at..]);
    let twice = cast([e.repeat_quad(from), e.repeat_quad(&from[4 * block..])]);
    s.and(s.shr_quads(twice, [0, 4, 0, 4]), s.splat8(15))
}

/// The same for blocks that have a word of high bits at `at`, and then their nibbles.
#[inline(always)]
fn five_bits<S: Sixteen>(s: S, span: &[u8], at: usize, v: usize) -> S::I {
    let block = span.len() / 8;
    let flags: [u32; 2] = [read(span, block * v + at), read(span, block * (v + 4) + at)];
    s.or(nibbles(s, span, [at + 4, block], v), s.and(s.flags8(cast(flags)), s.splat8(16)))
}
