//! Inputs for the primitives, and comparison of their lanes.

use bytemuck::{Pod, bytes_of, pod_read_unaligned};
use std::array::from_fn;
use std::fmt::Debug;

/// The bytes of the widest vector.
pub type Bytes = [u8; 64];

const ROUNDS: usize = 300;

fn generator() -> impl FnMut() -> u32 {
    let mut state = 1_u64;
    move || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 32) as u32
    }
}

/// Sets of four vectors. A third of the sets are any bits; in the rest, bytes or words are at the edges of their range.
pub fn integer_inputs() -> Vec<[Bytes; 4]> {
    let mut next = generator();
    let bytes = [0x00, 0x01, 0x7f, 0x80, 0x81, 0xff];
    let words = [0_u16, 0, 0x007f, 0x0080, 0x7fff, 0x8000, 0x8000, 0xff7f, 0xff80, 0xffff, 0xffff];
    let mut word = |round: usize| match round % 3 {
        0 => next() as u16,
        1 => u16::from_le_bytes(from_fn(|_| bytes[next() as usize % bytes.len()])),
        _ => words[next() as usize % words.len()],
    };
    (0..ROUNDS).map(|round| from_fn(|_| bytemuck::cast::<[u16; 32], _>(from_fn(|_| word(round))))).collect()
}

/// Sets of four vectors. A third of the sets are modest numbers, a third any bits, and a third special values.
pub fn float_inputs() -> Vec<[[f32; 16]; 4]> {
    let mut next = generator();
    let special = [
        [0.0, 0.5, 1.0, 1.5, 2.5, 0.499_999_97, 8_388_607.5, 65504.0, 65520.0],
        [2_147_483_520.0, 2_147_483_648.0, 1e-45, 1e-39, f32::MIN_POSITIVE, f32::MAX, f32::INFINITY, f32::NAN, 3e9],
    ];
    let mut value = |round: usize| match round % 3 {
        0 => next() as i32 as f32 / 1e7,
        1 => f32::from_bits(next()),
        _ => special.as_flattened()[next() as usize % 18] * [1.0, -1.0][next() as usize % 2],
    };
    (0..ROUNDS).map(|round| from_fn(|_| from_fn(|_| value(round)))).collect()
}

/// Lane `i` of some bytes.
pub fn lane<L: Pod>(bytes: &[u8], i: usize) -> L {
    pod_read_unaligned(&bytes[i * size_of::<L>()..][..size_of::<L>()])
}

/// Checks every lane of a vector, or of an array of vectors.
#[track_caller]
pub fn same<L: Pod + PartialEq + Debug>(name: &str, got: impl Pod, wanted: &dyn Fn(usize) -> L) {
    same_bytes(name, bytes_of(&got), wanted);
}

/// Lanes are the same if their bits are, or if both are NaN.
#[track_caller]
#[inline(never)]
fn same_bytes<L: Pod + PartialEq + Debug>(name: &str, got: &[u8], wanted: &dyn Fn(usize) -> L) {
    let is_nan = |lane: &L| !lane.eq(lane);
    for i in 0..got.len() / size_of::<L>() {
        let (got, wanted) = (lane::<L>(got, i), wanted(i));
        let equal = bytes_of(&got) == bytes_of(&wanted) || (is_nan(&got) && is_nan(&wanted));
        assert!(equal, "{name}: lane {i} is {got:?}, not {wanted:?}");
    }
}

/// Checks a sum whose order of addition, and so whose rounding, is the unit's choice.
#[track_caller]
#[inline(never)]
pub fn near_sum(name: &str, got: f32, terms: &[f32]) {
    let [sum, size] = [|x| x, f64::abs].map(|f: fn(f64) -> f64| terms.iter().map(|&x| f(x.into())).sum::<f64>());
    assert!((f64::from(got) - sum).abs() <= 5e-7 * size, "{name}: {got} is not the sum of {terms:?}");
}
