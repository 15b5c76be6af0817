//! Decoding rows whose blocks are whole spans, from the same definition of their format that the products use.

use crate::weights::{Codes, Format, SPAN, Shape, with_format};
use crate::{enter, inlined};
use bytemuck::cast;
use ggml_fat_formats::DType;
use ggml_fat_simd::{Floats, Ints, Isa};

/// A span's codes as signed bytes in order, and the scale and the bias of each half of each 32.
struct Unpacked {
    codes: [u8; SPAN],
    scales: [[f32; 8]; 2],
    biases: [[f32; 8]; 2],
}

/// Returns how many values it decoded: all, or none if the type has no such definition.
pub fn decode<T: Isa>(isa: T, dtype: DType, bytes: &[u8], out: &mut [f32]) -> usize {
    with_format!(dtype, F => if const { F::TYPE.block_len() == SPAN } {
        for (span, out) in bytes.chunks_exact(F::BYTES).zip(out.as_chunks_mut().0) {
            scale(isa, F::SHAPE, &enter!(isa, unpack::<T, F>(isa, span)), out);
        }
        out.len()
    } else {
        0
    }, 0)
}

#[inline(always)]
fn unpack<T: Isa, F: Format>(isa: T, span: &[u8]) -> Unpacked {
    let (e, span) = (isa.eight(), &span[..F::BYTES]);
    let (head, mut codes) = (F::head(e, span), [0; SPAN]);
    let take = inlined!(|v: usize, vector| {
        let centred = if matches!(F::SHAPE.codes, Codes::Wide) {
            vector
        } else {
            e.sub8(vector, e.splat8(F::SHAPE.codes.centre()))
        };
        for (quad, sixteen) in cast::<_, [[u8; 16]; 2]>(centred).iter().enumerate() {
            codes[F::SHAPE.start(v, quad)..][..16].copy_from_slice(sixteen);
        }
    });
    F::codes(e, span, &F::early(e, span), &head, take);
    Unpacked {
        codes,
        scales: [cast(head.scales[0]), cast(head.scales[1])],
        biases: [cast(head.biases[0]), cast(head.biases[1])],
    }
}

/// This is the same for every format, so it is compiled once.
#[inline(never)]
fn scale<T: Isa>(isa: T, shape: Shape, span: &Unpacked, out: &mut [f32; SPAN]) {
    let s = isa.floats();
    enter!(isa, {
        for (index, (codes, out)) in span.codes.chunks_exact(16).zip(out.chunks_exact_mut(16)).enumerate() {
            let (half, g) = (index % 2 * usize::from(shape.halves), index / 2);
            let (scale, bias) = (s.splat(span.scales[half][g]), s.splat(span.biases[half][g]));
            for at in (0..16).step_by(T::Floats::LANES) {
                let values = s.mul(s.load_i8(&codes[at..]), scale);
                s.store(if shape.biased { s.add(values, bias) } else { values }, &mut out[at..]);
            }
        }
    });
}
