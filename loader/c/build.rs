//! Names the shared library, so that programs record its name and not the path that they linked.

use ggml_fat_platform::target::System;

fn main() {
    System::name_built_library(|system| system.library("ggml_fat"));
    println!("cargo::rerun-if-changed=build.rs");
}
