//! Embeds the variants when the program is being installed, since its source may then be gone when it packs.
//!
//! An ordinary build embeds nothing and builds nothing twice: that program asks Cargo for the variants when it needs
//! them.

use ggml_fat_builder::{Builder, Tier};
use std::env;
use std::path::PathBuf;

/// 1 embeds every tier, a list such as `x64,haswell` only those, and 0 none.
const SWITCH: &str = "GGML_FAT_EMBED";
/// How Cargo marks a git checkout of its own, a crate from a registry, and one in a vendor folder.
const MARKS: [&str; 3] = ["../.cargo-ok", ".cargo-ok", ".cargo-checksum.json"];

fn main() {
    println!("cargo::rerun-if-env-changed={SWITCH}");
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let is_installing = MARKS.iter().any(|mark| package.join(mark).exists());
    let value = env::var(SWITCH).unwrap_or_else(|_| u8::from(is_installing).to_string());
    let tier = |name: &str| {
        let tier = Tier::named_anywhere(name.trim());
        tier.unwrap_or_else(|| panic!("{SWITCH} is 0, 1 or a list of tiers, and there is no tier {name:?}"))
    };
    let tiers: Vec<_> = value.split(',').filter(|name| !["", "0", "1"].contains(name)).map(tier).collect();
    if let Err(error) = Builder::new().tiers(&tiers).embed_for_the_command(value == "1" || !tiers.is_empty()) {
        panic!("{error}");
    }
}
