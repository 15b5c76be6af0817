//! The product with an orthonormal Hadamard matrix of Sylvester's kind, by butterflies.

use ggml_fat_simd::Floats;

/// The shortest row, which fills a vector of every tier.
pub const SHORTEST_HADAMARD: usize = 16;

const SIGNS: [[f32; SHORTEST_HADAMARD]; SHORTEST_HADAMARD] = {
    let (mut signs, mut cell) = ([[1.0; SHORTEST_HADAMARD]; SHORTEST_HADAMARD], 0);
    while cell < SHORTEST_HADAMARD * SHORTEST_HADAMARD {
        let (row, column) = (cell / SHORTEST_HADAMARD, cell % SHORTEST_HADAMARD);
        if (row & column).count_ones() % 2 == 1 {
            signs[row][column] = -1.0;
        }
        cell += 1;
    }
    signs
};

/// See [`RowKernels::hadamard`](super::RowKernels::hadamard).
#[inline(always)]
pub fn transform<S: Floats>(s: S, len: usize, x: &[f32], out: &mut [f32]) {
    assert!(len.is_power_of_two() && len >= SHORTEST_HADAMARD && x.len() == out.len() && x.len().is_multiple_of(len));
    // Within a vector, a small product needs no shuffles.
    let scale = s.splat(1.0 / (len as f32).sqrt());
    for (x, out) in x.chunks_exact(S::LANES).zip(out.chunks_exact_mut(S::LANES)) {
        let mut sums = [s.splat(0.0); 2];
        for lane in 0..S::LANES {
            sums[lane % 2] = s.mul_add(s.splat(x[lane]), s.load(&SIGNS[lane]), sums[lane % 2]);
        }
        s.store(s.mul(s.add(sums[0], sums[1]), scale), out);
    }
    for apart in (S::LANES.ilog2()..len.ilog2()).map(|bit| 1 << bit) {
        for group in out.chunks_exact_mut(2 * apart) {
            let (low, high) = group.split_at_mut(apart);
            for (low, high) in low.chunks_exact_mut(S::LANES).zip(high.chunks_exact_mut(S::LANES)) {
                let (a, b) = (s.load(low), s.load(high));
                s.store(s.add(a, b), low);
                s.store(s.sub(a, b), high);
            }
        }
    }
}
