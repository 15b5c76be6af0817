//! Every primitive of every unit against scalar arithmetic, on each tier that this CPU runs.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod eight;
mod floats;
mod ints;
mod lanes;
mod sixteen;

use ggml_fat_simd::{Eight, Floats, Indices, Ints, Isa, PortableTier};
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

entries!(floats: Floats, ints: Ints, eight: Eight);

fn check(isa: impl Isa) {
    floats(isa, isa.floats());
    floats(isa, isa.ints());
    floats(isa, isa.eight());
    ints(isa, isa.ints());
    ints(isa, isa.eight());
    eight(isa, isa.eight());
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
