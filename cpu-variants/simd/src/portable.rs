//! Every primitive in plain Rust: the definition that the other units are tested against.

use crate::{Eight, Floats, Ints, Multiply, Sixteen};
use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use ggml_fat_formats::float::{bf16_to_f32, f16_to_f32, f32_to_bf16, f32_to_f16};
use std::array::from_fn;

/// A vector unit with `N` lanes that needs no instruction set.
#[derive(Clone, Copy)]
pub struct Portable<const N: usize>;

/// Applies `f` to the lanes of type `L` in `a` and `b`.
fn lanes<L: Pod, const N: usize>(mut a: [u32; N], b: [u32; N], f: impl Fn(L, L) -> L) -> [u32; N] {
    for (a, &b) in cast_slice_mut(&mut a).iter_mut().zip(cast_slice(&b)) {
        *a = f(*a, b);
    }
    a
}

fn word(from: &[u8], index: usize) -> u16 {
    u16::from_le_bytes([from[2 * index], from[2 * index + 1]])
}

fn byte_product(unsigned: u8, signed: u8) -> i32 {
    i32::from(unsigned) * i32::from(signed as i8)
}

/// Defines methods from one expression each. Inlined into the kernels, they would take long to compile.
macro_rules! define {
    ($($name:ident($($arg:ident: $type:ty),*) -> $output:ty = $body:expr;)*) => {
        $(#[inline(never)] fn $name(self $(, $arg: $type)*) -> $output { $body })*
    };
}

impl<const N: usize> Floats for Portable<N> {
    const LANES: usize = N;
    type F = [f32; N];

    #[inline(never)]
    unsafe fn read_quads(self, from: *const u8, stride: usize) -> Self::F {
        // SAFETY: the caller vouches for every quad.
        from_fn(|i| unsafe { from.add(i / 4 * stride + i % 4 * 4).cast::<f32>().read_unaligned() })
    }
    fn store_f16(self, a: Self::F, to: &mut [u8]) {
        to[..2 * N].copy_from_slice(cast_slice(&a.map(f32_to_f16)));
    }
    fn store_bf16(self, a: Self::F, to: &mut [u8]) {
        to[..2 * N].copy_from_slice(cast_slice(&a.map(f32_to_bf16)));
    }
    define! {
        load_f16(from: &[u8]) -> Self::F = from_fn(|i| f16_to_f32(word(from, i)));
        load_bf16(from: &[u8]) -> Self::F = from_fn(|i| bf16_to_f32(word(from, i)));
        load_i8(from: &[u8]) -> Self::F = from_fn(|i| f32::from(from[i] as i8));
        split_f16(a: Self::F) -> [Self::F; 2] = [0, 16].map(|bit| a.map(|x| f16_to_f32((x.to_bits() >> bit) as u16)));
        split_bf16(a: Self::F) -> [Self::F; 2] = [0, 16].map(|bit| a.map(|x| bf16_to_f32((x.to_bits() >> bit) as u16)));
        splat(x: f32) -> Self::F = [x; N];
        add(a: Self::F, b: Self::F) -> Self::F = from_fn(|i| a[i] + b[i]);
        sub(a: Self::F, b: Self::F) -> Self::F = from_fn(|i| a[i] - b[i]);
        mul(a: Self::F, b: Self::F) -> Self::F = from_fn(|i| a[i] * b[i]);
        div(a: Self::F, b: Self::F) -> Self::F = from_fn(|i| a[i] / b[i]);
        mul_add(a: Self::F, b: Self::F, c: Self::F) -> Self::F = from_fn(|i| a[i] * b[i] + c[i]);
        min(a: Self::F, b: Self::F) -> Self::F = Self.if_less(a, b, a, b);
        max(a: Self::F, b: Self::F) -> Self::F = Self.if_less(b, a, a, b);
        abs(a: Self::F) -> Self::F = a.map(f32::abs);
        if_less(a: Self::F, b: Self::F, then: Self::F, otherwise: Self::F) -> Self::F =
            from_fn(|i| if a[i] < b[i] { then[i] } else { otherwise[i] });
        low_bits_to_exponent(a: Self::F) -> Self::F = a.map(|x| f32::from_bits(x.to_bits() << 23));
        swap_pairs(a: Self::F) -> Self::F = from_fn(|i| a[i ^ 1]);
        unzip(a: Self::F, b: Self::F) -> [Self::F; 2] = [0, 1].map(|odd| from_fn(|i| [a, b][i / 2 % 2][i / 4 * 4 + i % 2 * 2 + odd]));
        transpose_quads(rows: [Self::F; 4]) -> [Self::F; 4] = from_fn(|row| from_fn(|i| rows[i % 4][i & !3 | row]));
        sum(a: Self::F) -> f32 = a.iter().sum();
        sum4(a: [Self::F; 4]) -> [f32; 4] = a.map(|a| a.iter().sum());
        greatest(a: Self::F) -> f32 = a.into_iter().fold(f32::NEG_INFINITY, f32::max);
    }
}

impl<const N: usize> Ints for Portable<N> {
    const MULTIPLY: Multiply = Multiply::ByteQuads;
    const BF16: bool = true;
    const BYTE_TABLES: bool = true;
    type I = [u32; N];

    define! {
        splat32(x: u32) -> Self::I = [x; N];
        pin(a: Self::I) -> Self::I = a;
        and(a: Self::I, b: Self::I) -> Self::I = from_fn(|i| a[i] & b[i]);
        or(a: Self::I, b: Self::I) -> Self::I = from_fn(|i| a[i] | b[i]);
        xor(a: Self::I, b: Self::I) -> Self::I = from_fn(|i| a[i] ^ b[i]);
        add8(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, u8::wrapping_add);
        sub8(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, u8::wrapping_sub);
        lookup8(table: Self::I, index: Self::I) -> Self::I =
            lanes(table, index, |table: [u8; 16], index| index.map(|i| table[usize::from(i)]));
        shl16(a: Self::I, bits: i32) -> Self::I = lanes(a, a, |a: u16, _| a << bits);
        shr16(a: Self::I, bits: i32) -> Self::I = lanes(a, a, |a: u16, _| a >> bits);
        sar16(a: Self::I, bits: i32) -> Self::I = lanes(a, a, |a: i16, _| a >> bits);
        shl32(a: Self::I, bits: i32) -> Self::I = a.map(|a| a << bits);
        shr32(a: Self::I, bits: i32) -> Self::I = a.map(|a| a >> bits);
        sar32(a: Self::I, bits: i32) -> Self::I = lanes(a, a, |a: i32, _| a >> bits);
        repeat_quad(from: &[u8]) -> Self::I = from_fn(|i| bytemuck::pod_read_unaligned(&from[i % 4 * 4..][..4]));
        add16(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, u16::wrapping_add);
        add32(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, u32::wrapping_add);
        to_floats(a: Self::I) -> Self::F = a.map(|x| x as i32 as f32);
        mul_words(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, |a: [i16; 2], b| {
            cast((i32::from(a[0]) * i32::from(b[0])).wrapping_add(i32::from(a[1]) * i32::from(b[1])))
        });
        mul_byte_pairs(unsigned: Self::I, signed: Self::I) -> Self::I = lanes(unsigned, signed, |u: [u8; 2], s| {
            cast((byte_product(u[0], s[0]) + byte_product(u[1], s[1])).clamp(-0x8000, 0x7fff) as i16)
        });
        add_byte_quads(sums: Self::I, unsigned: Self::I, signed: Self::I) -> Self::I = Self.add32(
            sums,
            lanes(unsigned, signed, |u: [u8; 4], s| cast((0..4).map(|i| byte_product(u[i], s[i])).sum::<i32>())),
        );
        fused_mul_add(a: Self::F, b: Self::F, c: Self::F) -> Self::F =
            from_fn(|i| (f64::from(a[i]) * f64::from(b[i]) + f64::from(c[i])) as f32);
        add_bf16_pairs(sums: Self::F, a: Self::I, b: Self::I) -> Self::F = from_fn(|i| {
            let product = |shift: u32| bf16_to_f32((a[i] >> shift) as u16) * bf16_to_f32((b[i] >> shift) as u16);
            sums[i] + product(16) + product(0)
        });
    }
}

impl Eight for Portable<8> {
    define! {
        equal8(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, |a: i8, b| -i8::from(a == b));
        greater8(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, |a: i8, b| -i8::from(a > b));
        abs8(a: Self::I) -> Self::I = lanes(a, a, |a: i8, _| a.wrapping_abs());
        times_sign8(a: Self::I, sign: Self::I) -> Self::I = lanes(a, sign, |a: i8, sign| a.wrapping_mul(sign.signum()));
        mul16(a: Self::I, b: Self::I) -> Self::I = lanes(a, b, u16::wrapping_mul);
        shr_each32(a: Self::I, bits: [u32; 8]) -> Self::I = from_fn(|i| a[i] >> bits[i]);
        zip8(a: Self::I, b: Self::I) -> [Self::I; 2] =
            [0, 8].map(|at| lanes(a, b, |a: [u8; 16], b| from_fn(|i| [a, b][i % 2][at + i / 2])));
        zip32(a: Self::I, b: Self::I) -> [Self::I; 2] = [0, 2].map(|at| from_fn(|i| [a, b][i % 2][(i & 4) + at + i / 2 % 2]));
        zip64(a: Self::I, b: Self::I) -> [Self::I; 2] = [0, 2].map(|at| from_fn(|i| [a, b][i / 2 % 2][(i & 4) + at + i % 2]));
        zip128(a: Self::I, b: Self::I) -> [Self::I; 2] = [0, 4].map(|at| from_fn(|i| [a, b][i / 4][at + i % 4]));
        join_quads(low: &[u8], high: &[u8]) -> Self::I = cast::<[u8; 32], _>(from_fn(|i| [low, high][i / 16][i % 16]));
        widen8(bytes: u64) -> Self::I = bytes.to_le_bytes().map(|byte| i32::from(byte as i8) as u32);
        widen16(from: &[u8]) -> Self::I = from_fn(|i| word(from, i).into());
        halves_to_floats(halves: [u16; 8]) -> Self::F = halves.map(f16_to_f32);
        round(a: Self::F) -> Self::I =
            a.map(|x| if x.abs() < 2_147_483_648.0 { x.round_ties_even() as i32 as u32 } else { 1 << 31 });
        narrow_to_bytes(a: [Self::I; 4]) -> Self::I = cast(cast::<_, [i32; 32]>(a).map(|x| x.clamp(-128, 127) as i8));
        narrow_to_words(a: [Self::I; 2]) -> Self::I =
            cast(cast::<_, [i32; 16]>(a).map(|x| x.clamp(-0x8000, 0x7fff) as i16));
    }
}

impl Sixteen for Portable<16> {
    type Half = Portable<8>;

    define! {
        shr_quads(a: Self::I, bits: [u32; 4]) -> Self::I = from_fn(|i| a[i] >> bits[i / 4]);
        place8(into: Self::I, from: Self::I, sources: [Option<u8>; 4]) -> Self::I = from_fn(|i| {
            let (into, from) = (into[i].to_le_bytes(), from[i].to_le_bytes());
            u32::from_le_bytes(from_fn(|byte| sources[byte].map_or(into[byte], |source| from[usize::from(source)])))
        });
        flags8(bits: u64) -> Self::I = cast::<[i8; 64], _>(from_fn(|i| -i8::from(bits >> i & 1 == 1)));
    }
    fn half(self) -> Portable<8> {
        Portable
    }
    #[inline(never)]
    fn block_halves<const BLOCK: usize>(self, from: &[u8]) -> Self::F {
        from_fn(|i| f16_to_f32(word(&from[(i / 8 * 4 + i % 4) * BLOCK..], 0)))
    }
}
