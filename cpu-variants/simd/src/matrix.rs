//! What a kernel may ask of a matrix unit, and its definition in plain Rust.

use ggml_fat_formats::float::bf16_to_f32;

/// The words in a row of a matrix register, and the most rows that it has.
pub const SIDE: usize = 16;

/// A unit that multiplies small matrices of bfloat16s. A word holds two, the earlier one in its low half.
pub trait MatrixUnit: Copy + Send + Sync + 'static {
    /// Its registers.
    type Registers: MatrixRegisters;

    /// Runs `work` on the registers. Left register `i`, and the sums that it adds to, have `heights[i]` rows. That is at
    /// most [`SIDE`], and with 0 they must not be used. It may panic if it is called from within `work`.
    ///
    /// What is inlined into `work` has the instructions of the tier that the unit belongs to.
    fn with_heights(self, heights: [usize; 2], work: impl FnOnce(&mut Self::Registers));
}

/// Two left registers, two right ones, and a register of sums for each pair. Rows in memory are `stride` words apart,
/// and a slice that is too short for them panics.
pub trait MatrixRegisters {
    /// Loads left register `I`.
    fn load_left<const I: usize>(&mut self, from: &[f32], stride: usize);
    /// Loads right register `J`, from memory that will not be wanted again soon.
    fn load_right<const J: usize>(&mut self, from: &[f32], stride: usize);
    /// Loads the sums of left register `I` and right register `J`.
    fn load_sums<const I: usize, const J: usize>(&mut self, from: &[f32], stride: usize);
    /// Stores them.
    fn store_sums<const I: usize, const J: usize>(&mut self, to: &mut [f32], stride: usize);
    /// Adds to sum `[m][n]` both products of words `[m][k]` on the left and `[k][n]` on the right, for every `k`.
    /// Subnormals may count as zero.
    fn add_products<const I: usize, const J: usize>(&mut self);
}

/// The words from the start of a register's first row to the end of its last.
#[inline(always)]
pub(crate) fn extent(height: usize, stride: usize) -> usize {
    assert!((1..=SIDE).contains(&height) && u32::try_from(stride).is_ok());
    (height - 1) * stride + SIDE
}

type Matrix = [[f32; SIDE]; SIDE];

/// A matrix unit that needs no instruction set.
#[derive(Clone, Copy)]
pub struct PortableMatrices;

/// The registers of [`PortableMatrices`].
#[derive(Default)]
pub struct PortableRegisters {
    heights: [usize; 2],
    left: [Matrix; 2],
    right: [Matrix; 2],
    sums: [[Matrix; 2]; 2],
}

impl MatrixUnit for PortableMatrices {
    type Registers = PortableRegisters;

    fn with_heights(self, heights: [usize; 2], work: impl FnOnce(&mut PortableRegisters)) {
        work(&mut PortableRegisters { heights, ..PortableRegisters::default() });
    }
}

#[inline(never)]
fn load(to: &mut Matrix, height: usize, from: &[f32], stride: usize) {
    let from = &from[..extent(height, stride)];
    for row in 0..height {
        to[row].copy_from_slice(&from[row * stride..][..SIDE]);
    }
}

#[inline(never)]
fn add_products(sums: &mut [[f32; SIDE]], left: &Matrix, right: &Matrix) {
    let half = |word: f32, bit: u32| bf16_to_f32((word.to_bits() >> bit) as u16);
    for (sums, left) in sums.iter_mut().zip(left) {
        for (&a, right) in left.iter().zip(right) {
            for (sum, &b) in sums.iter_mut().zip(right) {
                *sum += half(a, 0) * half(b, 0) + half(a, 16) * half(b, 16);
            }
        }
    }
}

impl MatrixRegisters for PortableRegisters {
    fn load_left<const I: usize>(&mut self, from: &[f32], stride: usize) {
        load(&mut self.left[I], self.heights[I], from, stride);
    }

    fn load_right<const J: usize>(&mut self, from: &[f32], stride: usize) {
        load(&mut self.right[J], SIDE, from, stride);
    }

    fn load_sums<const I: usize, const J: usize>(&mut self, from: &[f32], stride: usize) {
        load(&mut self.sums[I][J], self.heights[I], from, stride);
    }

    fn store_sums<const I: usize, const J: usize>(&mut self, to: &mut [f32], stride: usize) {
        let to = &mut to[..extent(self.heights[I], stride)];
        for row in 0..self.heights[I] {
            to[row * stride..][..SIDE].copy_from_slice(&self.sums[I][J][row]);
        }
    }

    fn add_products<const I: usize, const J: usize>(&mut self) {
        add_products(&mut self.sums[I][J][..self.heights[I]], &self.left[I], &self.right[J]);
    }
}
