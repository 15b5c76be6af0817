//! AMX as a matrix unit. Tiles 0 to 3 hold the sums, 4 and 5 the left registers, and 6 and 7 the right ones.
//!
//! Its intrinsics are not stable, so this is assembly. The compiler keeps nothing in tiles.

use crate::matrix::{MatrixRegisters, MatrixUnit, SIDE, extent};
use ggml_fat_tiers::Amx;
use std::arch::asm;
use std::cell::Cell;
use std::marker::PhantomData;

thread_local! {
    /// Whether this thread's tiles belong to a [`Tiles`].
    static TAKEN: Cell<bool> = const { Cell::new(false) };
}

/// The operand of `ldtilecfg`.
#[repr(C, align(64))]
struct Configuration {
    palette: [u8; 16],
    row_bytes: [u16; 16],
    rows: [u8; 16],
}

/// This thread's tiles, while they have these heights.
pub struct Tiles {
    heights: [usize; 2],
    on_this_thread: PhantomData<*mut ()>,
}

impl MatrixUnit for Amx {
    type Registers = Tiles;

    // The host may use the tiles between our calls, so they are configured each time.
    #[inline(always)]
    fn with_heights(self, heights: [usize; 2], work: impl FnOnce(&mut Tiles)) {
        let [a, b] = heights;
        assert!(a <= SIDE && b <= SIDE && !TAKEN.replace(true));
        let mut configuration = Configuration { palette: [0; 16], row_bytes: [0; 16], rows: [0; 16] };
        configuration.palette[0] = 1;
        for (tile, rows) in [a, a, b, b, a, b, SIDE, SIDE].into_iter().enumerate() {
            (configuration.rows[tile], configuration.row_bytes[tile]) = (rows as u8, if rows == 0 { 0 } else { 64 });
        }
        self.enter(
            #[inline(always)]
            || {
                // SAFETY: `self` proves AMX, and the configuration is one that palette 1 allows.
                unsafe { asm!("ldtilecfg [{}]", in(reg) &raw const configuration, options(nostack, readonly)) };
                work(&mut Tiles { heights, on_this_thread: PhantomData });
            },
        );
    }
}

impl Drop for Tiles {
    // Tiles that are in use make each switch of threads save 8 KiB, and keep the core from its deepest sleep.
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: only `with_heights` makes a value, and it has the proof of AMX.
        unsafe { asm!("tilerelease", options(nostack, nomem)) };
        TAKEN.set(false);
    }
}

/// Loads tile `$tile`, which has `$height` rows, with `$instruction`.
macro_rules! load {
    ($instruction:literal, $tile:expr, $height:expr, $from:ident, $stride:ident) => {{
        const { assert!($tile < 8) };
        let from = $from[..extent($height, $stride)].as_ptr();
        // SAFETY: the tile is configured with that many rows, and each lies in the slice.
        unsafe {
            asm!(concat!($instruction, " tmm{}, [{} + {} * 4]"), const $tile, in(reg) from, in(reg) $stride, options(nostack, readonly));
        }
    }};
}

impl MatrixRegisters for Tiles {
    #[inline(always)]
    fn load_left<const I: usize>(&mut self, from: &[f32], stride: usize) {
        load!("tileloadd", 4 + I, self.heights[I], from, stride);
    }

    #[inline(always)]
    fn load_right<const J: usize>(&mut self, from: &[f32], stride: usize) {
        load!("tileloaddt1", 6 + J, SIDE, from, stride);
    }

    #[inline(always)]
    fn load_sums<const I: usize, const J: usize>(&mut self, from: &[f32], stride: usize) {
        const { assert!(J < 2) };
        load!("tileloadd", 2 * I + J, self.heights[I], from, stride);
    }

    #[inline(always)]
    fn store_sums<const I: usize, const J: usize>(&mut self, to: &mut [f32], stride: usize) {
        const { assert!(J < 2) };
        let to = to[..extent(self.heights[I], stride)].as_mut_ptr();
        // SAFETY: the tile is configured with that many rows, and each lies in the slice.
        unsafe {
            asm!("tilestored [{} + {} * 4], tmm{}", in(reg) to, in(reg) stride, const 2 * I + J, options(nostack));
        };
    }

    #[inline(always)]
    fn add_products<const I: usize, const J: usize>(&mut self) {
        const { assert!(J < 2) };
        assert!(self.heights[I] > 0);
        // SAFETY: the three tiles are configured, with shapes that fit together.
        unsafe {
            asm!("tdpbf16ps tmm{}, tmm{}, tmm{}", const 2 * I + J, const 4 + I, const 6 + J, options(nostack, nomem));
        };
    }
}
