//! Embeds the variants when the program is being installed, since its source may then be gone when it packs.
//!
//! An ordinary build embeds nothing and builds nothing twice: that program asks Cargo for the variants when it needs
//! them.

use ggml_fat_builder::Builder;
use std::fmt::Write;
use std::path::PathBuf;
use std::{env, error::Error, fs};

const SWITCH: &str = "GGML_FAT_EMBED";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-env-changed={SWITCH}");
    let folder = |name| env::var_os(name).map(PathBuf::from).ok_or(format!("Cargo did not set {name}"));
    let (out, package) = (folder("OUT_DIR")?, folder("CARGO_MANIFEST_DIR")?);
    let source = package.parent().ok_or("the package is not in its workspace")?;
    // `cargo install --git` builds from a checkout of Cargo's own, which it marks with this file.
    let is_installing = env::var(SWITCH).map_or_else(|_| source.join(".cargo-ok").exists(), |value| value == "1");

    let mut list = String::new();
    if is_installing {
        println!("cargo::rerun-if-changed={}", source.join("cpu-variants").display());
        let mut builder = Builder::new().source(source).target_dir(out.join("target")).quiet(true);
        if let Some(ready) = env::var_os("GGML_FAT_PREBUILT").filter(|folder| !folder.is_empty()) {
            builder = builder.prebuilt(ready);
        }
        for path in builder.stage(&out).map_err(|error| error.to_string())? {
            let name = path.file_name().unwrap_or_default().display();
            writeln!(list, "(\"{name}\", include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}\"))),")?;
        }
    }
    Ok(fs::write(out.join("embedded.rs"), format!("&[{list}]"))?)
}
