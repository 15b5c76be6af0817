//! Gives the library a long name of its own, which `ggml-fat use` overwrites with that of the library it replaces.

use ggml_fat_platform::{library, names};

fn main() {
    // The linker may store another string in this one's tail, so it ends as no other does.
    let name = format!("{}{}", names::library("ggml-fat-stand-in"), ".0".repeat(50));
    println!("cargo::rustc-cdylib-link-arg={}", library::naming_argument(&name));
    println!("cargo::rerun-if-changed=build.rs");
}
