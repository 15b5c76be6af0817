//! `IQ4_NL` (32 values) and `IQ4_XS` (256 values in groups `g` of 32): codes into an uneven table.
//!
//! ```text
//! IQ4_NL  0: f16 d   2: q plane<4,16>                                         d * IQ4[q]
//! IQ4_XS  0: f16 d   2: sh plane<2,1>   4: sl plane<4,1>   8: q plane<4,16>   d * (sl[g] + 16 sh[g] - 32) * IQ4[q]
//! ```

use crate::bits::{half, join, pack, set_half, unpack};
use crate::codebook::IQ4;
use crate::fit::{Levels, Symmetric, as_half};

const LEVELS: Levels = Levels::Table(&IQ4);
const SCALES: Levels = Levels::Centred(32);

pub fn decode_iq4_nl(block: &[u8], values: &mut [f32]) {
    let d = half(block, 0);
    for (value, code) in values.iter_mut().zip(unpack::<4, 16, 32>(&block[2..])) {
        *value = d * LEVELS.value(code);
    }
}

pub fn encode_iq4_nl(values: &[f32], block: &mut [u8]) {
    let d = as_half(LEVELS.step(values));
    set_half(block, 0, d);
    let codes: [u8; 32] = std::array::from_fn(|i| LEVELS.code(values[i], d));
    pack::<4, 16>(&codes, 0, &mut block[2..]);
}

pub fn decode_iq4_xs(block: &[u8], values: &mut [f32]) {
    Symmetric::<8> {
        d: half(block, 0),
        scales: join(unpack::<4, 1, 8>(&block[4..]), unpack::<2, 1, 8>(&block[2..]), 4),
        codes: unpack::<4, 16, 256>(&block[8..]),
    }
    .expand(SCALES, LEVELS, values);
}

pub fn encode_iq4_xs(values: &[f32], block: &mut [u8]) {
    let fit = Symmetric::<8>::fit(values, SCALES, LEVELS);
    set_half(block, 0, fit.d);
    pack::<2, 1>(&fit.scales, 4, &mut block[2..]);
    pack::<4, 1>(&fit.scales, 0, &mut block[4..]);
    pack::<4, 16>(&fit.codes, 0, &mut block[8..]);
}
