//! Embeds the variants when the program is being installed, since its source may then be gone when it packs.
//!
//! An ordinary build embeds nothing and builds nothing twice: that program asks Cargo for the variants when it needs
//! them.

use ggml_fat_builder::Builder;
use std::env;
use std::path::PathBuf;

const SWITCH: &str = "GGML_FAT_EMBED";
/// How Cargo marks a git checkout of its own, a crate from a registry, and one in a vendor folder.
const MARKS: [&str; 3] = ["../.cargo-ok", ".cargo-ok", ".cargo-checksum.json"];

fn main() {
    println!("cargo::rerun-if-env-changed={SWITCH}");
    let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").unwrap_or_default());
    let is_installing = MARKS.iter().any(|mark| package.join(mark).exists());
    if let Err(error) =
        Builder::new().embed_for_the_command(env::var(SWITCH).map_or(is_installing, |value| value == "1"))
    {
        panic!("{error}");
    }
}
