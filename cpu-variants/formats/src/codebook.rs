//! The tables that codes index.
//!
//! The grids are ggml's (MIT licence, copyright the ggml authors): each entry was read back by dequantising a block
//! that selects it. In `codebook/*.txt`, an entry is a word, and each digit picks one of the levels given here.

/// The values of `IQ4_NL` and `IQ4_XS` codes.
pub static IQ4: [i8; 16] = [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Twice the values of E2M1 codes, for `MXFP4` and `NVFP4`.
pub static FP4: [i8; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

/// The magnitudes of `IQ2_XXS`.
pub static IQ2_XXS: [[i8; 8]; 256] = grid(include_bytes!("codebook/iq2_xxs.txt"), &[8, 25, 43]);
/// The magnitudes of `IQ2_XS`.
pub static IQ2_XS: [[i8; 8]; 512] = grid(include_bytes!("codebook/iq2_xs.txt"), &[8, 25, 43]);
/// The magnitudes of `IQ2_S`.
pub static IQ2_S: [[i8; 8]; 1024] = grid(include_bytes!("codebook/iq2_s.txt"), &[8, 25, 43]);
/// The magnitudes of `IQ3_XXS`.
pub static IQ3_XXS: [[i8; 4]; 256] = grid(include_bytes!("codebook/iq3_xxs.txt"), &[4, 12, 20, 28, 36, 44, 52, 62]);
/// The magnitudes of `IQ3_S`.
pub static IQ3_S: [[i8; 4]; 512] = grid(include_bytes!("codebook/iq3_s.txt"), &[1, 3, 5, 7, 9, 11, 13, 15]);
/// The values of `IQ1_S` and `IQ1_M`, before their offset of an eighth.
pub static IQ1: [[i8; 8]; 2048] = grid(include_bytes!("codebook/iq1_s.txt"), &[-1, 0, 1]);

/// Completes seven stored sign bits with an eighth, which makes the number of negative values even.
#[inline]
pub const fn even_signs(stored: u8) -> u8 {
    let stored = stored & 0x7f;
    stored | (stored.count_ones() as u8 & 1) << 7
}

const fn grid<const WIDTH: usize, const ENTRIES: usize>(text: &[u8], levels: &[i8]) -> [[i8; WIDTH]; ENTRIES] {
    let mut grid = [[0; WIDTH]; ENTRIES];
    let (mut at, mut filled) = (0, 0);
    while at < text.len() {
        if text[at].is_ascii_digit() {
            grid[filled / WIDTH][filled % WIDTH] = levels[(text[at] - b'0') as usize];
            filled += 1;
        }
        at += 1;
    }
    assert!(filled == WIDTH * ENTRIES, "a codebook file is short");
    grid
}
