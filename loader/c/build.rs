//! Names the shared library, so that programs record its name and not the path that they linked.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libggml_fat.so");
    println!("cargo::rerun-if-changed=build.rs");
}
