//! Every primitive of every unit against scalar arithmetic, on each tier that this CPU runs.

#[cfg(target_arch = "aarch64")]
mod aarch64;
mod eight;
mod floats;
mod ints;
mod lanes;
mod sixteen;
mod words;

use ggml_fat_simd::{Eight, Floats, Ints, Isa, PortableTier, Words};
use ggml_fat_tiers::{Token, table, with_every_token};
use libtest_mimic::{Arguments, Trial};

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

fn test(name: impl Into<String>, check: impl FnOnce() + Send + 'static) -> Trial {
    Trial::test(name, || {
        check();
        Ok(())
    })
}

/// A test of one tier, which is ignored where the CPU cannot run it.
fn on_tier<T: Token>(group: &str, check: fn(T)) -> Trial {
    let token = T::detect();
    let run = move || check(token.expect("this CPU cannot run the tier"));
    test(format!("{group}::{}", T::TIER), run).with_ignored_flag(token.is_none())
}

fn main() {
    let mut tests = vec![
        test("units::portable", || check(PortableTier)),
        test("sixteen::portable", || sixteen::check(PortableTier)),
    ];
    macro_rules! add {
        ($($token:ident)*) => {$(
            tests.push(on_tier::<table::$token>("units", check));
            #[cfg(target_arch = "aarch64")]
            tests.push(on_tier::<table::$token>("neon", |token| aarch64::check(ggml_fat_simd::Neon::new(token))));
        )*};
    }
    with_every_token!(add);
    #[cfg(target_arch = "x86_64")]
    tests.push(on_tier::<table::SkylakeX>("sixteen", sixteen::check));
    libtest_mimic::run(&Arguments::from_args(), tests).exit();
}
