//! One step of a linear recurrence on a matrix of state, which Mamba, RWKV and the delta rule all reduce to.
//!
//! Registers: for each of four rows a value, a feedback and a sum, and the step's four vectors.

use ggml_fat_simd::{Floats, prefetch_far};

/// How far ahead the state is asked for, in bytes.
const AHEAD: usize = 4096;

/// The vectors of a step, each as long as a row of the state. A row becomes
/// `row * decay + value * key + (row . probe) * feed`, where `feedback` is `[probe, feed]`.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    /// What each column keeps of itself.
    pub decay: &'a [f32],
    /// The direction in which a row's value is written.
    pub key: &'a [f32],
    /// The direction in which the new row is read.
    pub query: &'a [f32],
    /// The direction in which the old row is read, and that in which the reading is written back.
    pub feedback: Option<[&'a [f32]; 2]>,
}

/// See [`RowKernels::recur`](super::RowKernels::recur).
#[inline(always)]
pub fn recur<S: Floats>(s: S, step: &Step, values: &[f32], state: &mut [f32], out: &mut [f32]) {
    if step.feedback.is_some() {
        all_rows::<S, true>(s, step, values, state, out);
    } else {
        all_rows::<S, false>(s, step, values, state, out);
    }
}

#[inline(always)]
fn all_rows<S: Floats, const FEEDS: bool>(s: S, step: &Step, values: &[f32], state: &mut [f32], out: &mut [f32]) {
    let (len, rows) = (step.key.len(), values.len());
    assert!(state.len() == rows * len && out.len() == rows, "the state does not match the step");
    for row in (0..rows - rows % 4).step_by(4) {
        // In generation the state comes from memory, and four rows at once hide its order from the CPU.
        for line in 0..len / 4 {
            prefetch_far(state, 4 * row * len + AHEAD + 64 * line);
        }
        some_rows::<S, FEEDS, 4>(s, step, &values[row..], &mut state[row * len..], &mut out[row..]);
    }
    for row in rows - rows % 4..rows {
        some_rows::<S, FEEDS, 1>(s, step, &values[row..], &mut state[row * len..], &mut out[row..]);
    }
}

#[inline(always)]
fn some_rows<S: Floats, const FEEDS: bool, const N: usize>(
    s: S,
    step: &Step,
    values: &[f32],
    mut state: &mut [f32],
    out: &mut [f32],
) {
    let (key, len) = (step.key, step.key.len());
    let [probe, feed] = step.feedback.unwrap_or([key; 2]);
    let (decay, query, probe, feed) = (&step.decay[..len], &step.query[..len], &probe[..len], &feed[..len]);
    let (values, out) = (&values[..N], &mut out[..N]);
    let mut rows: [&mut [f32]; N] = std::array::from_fn(|_| &mut [][..]);
    for row in &mut rows {
        (*row, state) = state.split_at_mut(len);
    }
    let whole = len - len % S::LANES;
    let mut readings = [0.0; 4];
    if FEEDS {
        let (mut sums, mut at) = ([s.splat(0.0); 4], 0);
        while len - at >= S::LANES {
            for i in 0..N {
                sums[i] = s.mul_add(s.load(&rows[i][at..]), s.load(&probe[at..]), sums[i]);
            }
            at += S::LANES;
        }
        readings = s.sum4(sums);
        for at in whole..len {
            for i in 0..N {
                readings[i] += rows[i][at] * probe[at];
            }
        }
    }
    let (mut sums, mut at) = ([s.splat(0.0); 4], 0);
    while len - at >= S::LANES {
        let [decay, key, query, feed] =
            [s.load(&decay[at..]), s.load(&key[at..]), s.load(&query[at..]), s.load(&feed[at..])];
        for i in 0..N {
            let mut new = s.mul_add(s.splat(values[i]), key, s.mul(s.load(&rows[i][at..]), decay));
            if FEEDS {
                new = s.mul_add(s.splat(readings[i]), feed, new);
            }
            s.store(new, &mut rows[i][at..]);
            sums[i] = s.mul_add(new, query, sums[i]);
        }
        at += S::LANES;
    }
    out.copy_from_slice(&s.sum4(sums)[..N]);
    for at in whole..len {
        for i in 0..N {
            rows[i][at] =
                rows[i][at] * decay[at] + values[i] * key[at] + if FEEDS { readings[i] * feed[at] } else { 0.0 };
            out[i] += rows[i][at] * query[at];
        }
    }
}

/// See [`RowKernels::recur_by_key`](super::RowKernels::recur_by_key).
#[inline(always)]
pub fn recur_by_key<S: Floats>(s: S, vectors: [&[f32]; 3], values: &[f32], state: &mut [f32], out: &mut [f32]) {
    let ([decay, key, query], len) = (vectors, values.len());
    assert!(decay.len() == key.len() && query.len() == key.len(), "the step's vectors differ in length");
    assert!(state.len() == key.len() * len && out.len() == len, "the state does not match the step");
    let done = some_columns::<S, 4>(s, vectors, values, state, out, 0);
    for at in some_columns::<S, 1>(s, vectors, values, state, out, done)..len {
        for i in 0..key.len() {
            let cell = state[i * len + at];
            out[at] += cell * query[i];
            state[i * len + at] = cell * decay[i] + key[i] * values[at];
        }
    }
}

/// Does as many bands of `N` vectors as fit from `at` on, and returns where they end.
#[inline(always)]
fn some_columns<S: Floats, const N: usize>(
    s: S,
    [decay, key, query]: [&[f32]; 3],
    values: &[f32],
    state: &mut [f32],
    out: &mut [f32],
    mut at: usize,
) -> usize {
    while values.len() - at >= N * S::LANES {
        let (mut sums, mut written) = ([s.splat(0.0); N], [s.splat(0.0); N]);
        for j in 0..N {
            (sums[j], written[j]) = (s.load(&out[at + j * S::LANES..]), s.load(&values[at + j * S::LANES..]));
        }
        for i in 0..key.len() {
            let band = &mut state[i * values.len() + at..][..N * S::LANES];
            for j in 0..N {
                let cell = s.load(&band[j * S::LANES..]);
                sums[j] = s.mul_add(cell, s.splat(query[i]), sums[j]);
                let new = s.mul_add(written[j], s.splat(key[i]), s.mul(cell, s.splat(decay[i])));
                s.store(new, &mut band[j * S::LANES..]);
            }
        }
        for j in 0..N {
            s.store(sums[j], &mut out[at + j * S::LANES..]);
        }
        at += N * S::LANES;
    }
    at
}
