//! `Q3_K` and `Q6_K`: 256 values in groups of 16, with a signed scale for each group `g`.
//!
//! ```text
//! Q3_K  0: h plane<1,32>   32: l plane<2,32>   96: sl plane<4,8>   104: sh plane<2,4>   108: f16 d
//!       d * (sl[g] + 16 sh[g] - 32) * (l + 4 h - 4)
//! Q6_K  0: l plane<4,64>  128: h plane<2,32>  192: i8 scale[16]    208: f16 d
//!       d * scale[g] * (l + 16 h - 32)
//! ```

use crate::bits::{half, join, pack, set_half, unpack};
use crate::fit::Levels::Centred;
use crate::fit::Symmetric;

pub fn decode_q3_k(block: &[u8], values: &mut [f32]) {
    Symmetric::<16> {
        d: half(block, 108),
        scales: join(unpack::<4, 8, 16>(&block[96..]), unpack::<2, 4, 16>(&block[104..]), 4),
        codes: join(unpack::<2, 32, 256>(&block[32..]), unpack::<1, 32, 256>(block), 2),
    }
    .expand(Centred(32), Centred(4), values);
}

pub fn encode_q3_k(values: &[f32], block: &mut [u8]) {
    let fit = Symmetric::<16>::fit(values, Centred(32), Centred(4));
    pack::<1, 32>(&fit.codes, 2, block);
    pack::<2, 32>(&fit.codes, 0, &mut block[32..]);
    pack::<4, 8>(&fit.scales, 0, &mut block[96..]);
    pack::<2, 4>(&fit.scales, 4, &mut block[104..]);
    set_half(block, 108, fit.d);
}

pub fn decode_q6_k(block: &[u8], values: &mut [f32]) {
    Symmetric::<16> {
        d: half(block, 208),
        // Flipping the top bit turns a signed byte into one biased by 128.
        scales: std::array::from_fn(|g| block[192 + g] ^ 0x80),
        codes: join(unpack::<4, 64, 256>(block), unpack::<2, 32, 256>(&block[128..]), 4),
    }
    .expand(Centred(128), Centred(32), values);
}

pub fn encode_q6_k(values: &[f32], block: &mut [u8]) {
    let fit = Symmetric::<16>::fit(values, Centred(128), Centred(32));
    pack::<4, 64>(&fit.codes, 0, block);
    pack::<2, 32>(&fit.codes, 4, &mut block[128..]);
    block[192..208].copy_from_slice(&fit.scales.map(|scale| scale ^ 0x80));
    set_half(block, 208, fit.d);
}
