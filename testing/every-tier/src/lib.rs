//! For tests: every tier's kernels. In a crate of their own, they are compiled once, and not with each test program.
//!
//! Each tier takes half a minute to compile. `GGML_FAT_TEST_TIER=x64,haswell cargo test` compiles only those.

#![forbid(unsafe_code)]

use ggml_fat_kernels::{Kernels, PortableTier, for_tier, for_vectors_of};
use ggml_fat_tiers::{Token, table, with_every_token};
use std::io::Write;
use std::sync::LazyLock;

/// Whether the tier called `name` is compiled.
const fn is_wanted(name: &str) -> bool {
    let Some(list) = option_env!("GGML_FAT_TEST_TIER") else { return true };
    let (mut rest, mut len) = (list.as_bytes(), 0);
    loop {
        if len < rest.len() && rest[len] != b',' {
            len += 1;
        } else if rest.split_at(len).0.eq_ignore_ascii_case(name.as_bytes()) {
            return true;
        } else if len == rest.len() {
            return false;
        } else {
            (rest, len) = (rest.split_at(len + 1).1, 0);
        }
    }
}

fn skip(name: &str, reason: &str) {
    // The test harness would swallow `eprintln!`.
    drop(writeln!(std::io::stderr(), "skipped: {name}, {reason}"));
}

/// Each tier without any matrix unit, and as it runs here.
static TIERS: LazyLock<Vec<[&'static dyn Kernels; 2]>> = LazyLock::new(|| {
    let mut tiers = Vec::new();
    macro_rules! add {
        ($name:expr, $token:expr) => {
            if const { is_wanted($name) } {
                let both = |token| [for_vectors_of(token), for_tier(token)];
                $token.map_or_else(|| skip($name, "which this CPU cannot run"), |token| tiers.push(both(token)));
            } else {
                skip($name, "which GGML_FAT_TEST_TIER leaves out");
            }
        };
        ($($token:ident)*) => {$(add!(table::$token::TIER.name, table::$token::detect());)*};
    }
    add!("portable", Some(PortableTier));
    with_every_token!(add);
    assert!(!tiers.is_empty(), "GGML_FAT_TEST_TIER names no tier that this CPU runs");
    tiers
});

/// The portable tier, which has the widest tiles, then every tier that this CPU runs, with no matrix unit. The others are
/// named once, as skipped.
#[inline(never)]
pub fn tiers() -> Vec<&'static dyn Kernels> {
    TIERS.iter().map(|[vectors, _]| *vectors).collect()
}

/// Those of them that have a matrix unit here, with it. The portable tier's is plain Rust.
#[inline(never)]
pub fn matrix_tiers() -> Vec<&'static dyn Kernels> {
    let tiers: Vec<_> = TIERS.iter().map(|[_, whole]| *whole).filter(|tier| tier.has_matrix_unit()).collect();
    if cfg!(target_arch = "x86_64") && tiers.iter().all(|tier| tier.tier() != "zen4") {
        skip("AMX", "which needs the zen4 tier on a CPU that has it");
    }
    tiers
}
