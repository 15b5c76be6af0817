//! The formats whose four-bit codes index a table of values.

use super::coding::Plane;
use super::{Codes, Head, Shape, eight, format, half, half_of_each, nibbles, plane, quads, read, spread, times};
use bytemuck::cast;
use ggml_fat_formats::codebook::{FP4, IQ4};
use ggml_fat_formats::float::{e8m0_to_f32_half, ue4m3_to_f32_half};
use ggml_fat_simd::{Eight, Ints};

/// The greatest magnitude in [`IQ4`].
pub(super) const IQ4_CENTRE: u8 = 127;
/// The greatest value in [`IQ4`], plus its centre.
const IQ4_MOST: u8 = IQ4_CENTRE + IQ4[15] as u8;
/// The greatest magnitude in [`FP4`].
pub(super) const FP4_CENTRE: u8 = 12;

/// The value of every one-byte scale.
macro_rules! every_scale {
    ($decode:ident) => {{
        let (mut values, mut code) = ([0.0; 256], 0);
        while code < 256 {
            values[code] = $decode(code as u8);
            code += 1;
        }
        values
    }};
}

static E8M0: [f32; 256] = every_scale!(e8m0_to_f32_half);
static UE4M3: [f32; 256] = every_scale!(ue4m3_to_f32_half);

/// A table plus `centre`, in every quad.
#[inline(always)]
pub fn centred<E: Ints>(e: E, table: &[i8; 16], centre: u8) -> E::I {
    e.add8(e.repeat_quad(bytemuck::bytes_of(table)), e.splat8(centre))
}

/// The values of `indices`, plus `centre`.
#[inline(always)]
pub fn look_up<E: Ints>(e: E, table: &[i8; 16], centre: u8, indices: E::I) -> E::I {
    e.lookup8(centred(e, table, centre), indices)
}

/// [`E8M0`] of each lane. Its two least values are subnormal.
#[inline(always)]
fn powers_of_two<S: Ints>(s: S, codes: S::I) -> S::F {
    let (normal, subnormal) = (s.add32(codes, s.splat32(u32::MAX)), s.add32(codes, s.splat32(1)));
    s.if_less(s.to_floats(codes), s.splat(2.0), cast(s.shl32(subnormal, 21)), cast(s.shl32(normal, 23)))
}

format!(IQ4_NL: Shape::WIDE.symmetric();
    |e, span| Head::scaled(half_of_each(e, span, 0));
    |_, v| look_up(e, &IQ4, 0, nibbles(e, span, 2, v));
    lanes new([Plane::new(2, 4, 16), Plane::NONE], Some(&IQ4))
    |s, w| |g| Head::scaled(w.half(18 * g))
);

format!(IQ4_XS: Shape { codes: Codes::Broad { centre: IQ4_CENTRE, most: IQ4_MOST }, ..Shape::WIDE };
    |e, span| {
        let high = e.shl32(spread(e, read::<u32>(span, 2), 2, 2), 4);
        let scales = e.add32(e.or(spread(e, read(span, 4), 4, 4), high), e.splat32(-32_i32 as u32));
        Head::scaled(times(e, half(e, span, 0), scales))
    };
    |_, v| look_up(e, &IQ4, IQ4_CENTRE, plane::<E, 4, 16>(e, span, 8, v, 0));
    lanes new([Plane::new(8, 4, 16), Plane::NONE], Some(&IQ4))
    |s, w|
    let d = w.half(0);
    |g| {
        let scale = s.or(w.field(4, 4 * g, 4), s.shl32(w.field(2, 2 * g, 2), 4));
        Head::scaled(times(s, d, s.add32(scale, s.splat32(-32_i32 as u32))))
    }
);

format!(MXFP4: Shape::around(FP4_CENTRE);
    |e, span| Head::scaled(e.load(&eight!(|g| E8M0[usize::from(span[17 * g])])));
    |_, v| look_up(e, &FP4, FP4_CENTRE, nibbles(e, span, 1, v));
    lanes new([Plane::new(1, 4, 16), Plane::NONE], Some(&FP4))
    |s, w|
    |g| Head::scaled(powers_of_two(s, w.field(17 * g, 0, 8)))
);

format!(NVFP4: Shape::around(FP4_CENTRE).in_halves();
    |e, span| Head::in_halves([
        e.load(&eight!(|g| UE4M3[usize::from(span[g / 2 * 36 + g % 2 * 2])])),
        e.load(&eight!(|g| UE4M3[usize::from(span[g / 2 * 36 + g % 2 * 2 + 1])])),
    ]);
    |_, v| {
        let bytes = quads(e, span, v / 4 * 36 + v / 2 % 2 * 16 + 4, 2 * 36);
        look_up(e, &FP4, FP4_CENTRE, e.and(e.zip64(bytes, e.shr16(bytes, 4))[v % 2], e.splat8(15)))
    }
);
