//! For tests: every tier's kernels. In a crate of their own, they are compiled once, and not with each test program.

#![forbid(unsafe_code)]

use ggml_fat_kernels::{Kernels, PortableTier, for_tier};
use ggml_fat_tiers::{Token, table, with_every_token};
use std::io::Write;
use std::sync::LazyLock;

static TIERS: LazyLock<Vec<&'static dyn Kernels>> = LazyLock::new(|| {
    let mut tiers = vec![for_tier(PortableTier)];
    macro_rules! add {
        ($($token:ident)*) => {$(
            match table::$token::detect() {
                Some(token) => tiers.push(for_tier(token)),
                // The test harness would swallow `eprintln!`.
                None => drop(writeln!(std::io::stderr(), "skipped: this CPU cannot run {}", table::$token::TIER)),
            }
        )*};
    }
    with_every_token!(add);
    tiers
});

/// The portable tier, which has the widest tiles, then every tier that this CPU runs. The others are named once, as
/// skipped.
#[inline(never)]
pub fn tiers() -> Vec<&'static dyn Kernels> {
    TIERS.clone()
}
