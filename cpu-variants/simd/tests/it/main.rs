//! Every primitive of every unit against scalar arithmetic, on each tier that this CPU runs.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod eight;
mod floats;
mod ints;
mod lanes;
mod sixteen;
mod words;

use ggml_fat_simd::{Eight, Floats, Indices, Ints, Isa, PortableTier, Spaced, Words};
use ggml_fat_tiers::{Token, table, with_every_token};
use std::io::Write;

/// Defines functions that check a unit inside a tier. Where a tier's units are one type, it is compiled once.
macro_rules! entries {
    ($($name:ident: $unit:ident),*) => {$(
        fn $name(isa: impl Isa, unit: impl $unit) {
            isa.run(
                #[inline(always)]
                || $name::check(unit),
            );
        }
    )*};
}

entries!(floats: Floats, ints: Ints, eight: Eight, words: Words);

fn check(isa: impl Isa) {
    floats(isa, isa.floats());
    floats(isa, isa.ints());
    floats(isa, isa.eight());
    ints(isa, isa.ints());
    ints(isa, isa.eight());
    eight(isa, isa.eight());
    words(isa, isa.ints());
}

fn or_skip<T: Token>(check: fn(T)) {
    // The test harness would swallow `eprintln!`.
    let mut stderr = std::io::stderr();
    T::detect().map_or_else(|| writeln!(stderr, "skipped: this CPU cannot run {}", T::TIER).unwrap(), check);
}

macro_rules! tests {
    ($($token:ident)*) => {$(
        #[test]
        #[allow(non_snake_case, reason = "a test is named after its token")]
        fn $token() {
            or_skip::<table::$token>(check);
        }
    )*};
}

with_every_token!(tests);

#[test]
fn portable() {
    check(PortableTier);
}

#[test]
fn indices_wrap_into_their_table() {
    let table: [usize; 512] = std::array::from_fn(|i| 3 * i);
    let words: [u16; 32] = std::array::from_fn(|k| u16::MAX - 2111 * k as u16);
    let indices = Indices::new(words);
    for k in 0..32 {
        assert_eq!(indices.entry(&table, k), 3 * (usize::from(words[k]) % 512));
    }
}

#[test]
fn spaced_rows_stay_in_their_slice() {
    let mut data = [0, 1, 2, 3, 4, 5, 6, 7];
    Spaced::new_mut(&mut data, [3, 2], 3).row_mut(2)[0] = 9;
    assert_eq!(Spaced::new(&data, [3, 2], 3).row(2), [9, 7]);
    for (shape, stride, row) in [([3, 3], 3, 0), ([3, 2], 3, 3), ([3, 2], 1 << 63, 0), ([0, 2], 3, 0)] {
        assert!(std::panic::catch_unwind(|| Spaced::new(&data, shape, stride).row(row)).is_err());
    }
}
