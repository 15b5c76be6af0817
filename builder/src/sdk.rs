//! The loader for C and C++, laid out as an installation prefix.

use crate::{Builder, Error, stage};
use std::path::{Path, PathBuf};

const PACKAGE: &str = "ggml-fat-c";
const LIBRARIES: [&str; 2] = ["libggml_fat.so", "libggml_fat.a"];

macro_rules! text {
    ($folder:literal, $from:literal, $name:literal) => {
        ($folder, $name, include_str!(concat!("../../loader/c/", $from, "/", $name)))
    };
}

/// Each text file's folder, name and contents.
const TEXTS: [(&str, &str, &str); 4] = [
    text!("include", "include", "ggml-fat.h"),
    text!("lib/pkgconfig", "package", "ggml-fat.pc"),
    text!("lib/cmake/ggml-fat", "package", "ggml-fat-config.cmake"),
    text!("lib/cmake/ggml-fat", "package", "ggml-fat-config-version.cmake"),
];

impl Builder {
    /// Fills `prefix` with the C header, the static and shared loader, the pkg-config and CMake files, and the
    /// variants, which go in `lib`. The folder may be moved afterwards. Returns every file.
    pub fn stage_sdk(&self, prefix: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let (prefix, built) = (prefix.as_ref(), self.package_files(PACKAGE, &LIBRARIES)?);
        let mut files = self.stage(prefix.join("lib"))?;
        for (from, name) in built.iter().zip(LIBRARIES) {
            files.push(stage::place(from, &prefix.join("lib"), name)?);
        }
        for (folder, name, text) in TEXTS {
            let text = text.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
            files.push(stage::write(text.as_bytes(), &prefix.join(folder), name, 0o644)?);
        }
        Ok(files)
    }
}
