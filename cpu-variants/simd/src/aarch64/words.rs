//! [`Words`] in NEON.

use super::neon::I;
use super::{Neon, on_bits};
use crate::traits::read;
use crate::{Words, methods};
use ggml_fat_tiers::Token;
use std::arch::aarch64::{vqrdmulhq_s16, vshll_n_u8};

impl<T: Token> Words for Neon<T> {
    const MULTIPLIES: bool = false;

    methods! {
        fn load_high_bytes(self, from: &[u8]) -> I { bytemuck::cast(vshll_n_u8::<8>(read(from))) }
        fn scale16(self, a: I, b: I) -> I { on_bits!(vqrdmulhq_s16(a, b)) }
    }
}
