//! Names the shared library, so that programs record its name and not the path that they linked.

use ggml_fat_platform::{library, names};

fn main() {
    println!("cargo::rustc-cdylib-link-arg={}", library::naming_argument(&names::library("ggml_fat")));
    println!("cargo::rerun-if-changed=build.rs");
}
