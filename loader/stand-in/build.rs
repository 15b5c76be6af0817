//! Gives the library a long name of its own, which `ggml-fat use` overwrites with that of the library it replaces.

use ggml_fat_platform::target::System;

fn main() {
    // The linker may store another string in this one's tail, so it ends as no other does.
    System::name_built_library(|system| system.library("ggml-fat-stand-in") + &".0".repeat(50));
    println!("cargo::rerun-if-changed=build.rs");
}
