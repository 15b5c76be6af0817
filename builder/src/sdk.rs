//! The loader for C and C++, laid out as an installation prefix.

use crate::{Builder, Error, ready, stage};
use ggml_fat_platform::target::System;
use std::fs;
use std::path::{Path, PathBuf};

const PACKAGE: &str = "ggml-fat-c";
const LIBRARY: &str = "ggml_fat";

/// Each text file's folder in the prefix, its folder in the workspace, and its name.
const TEXTS: [(&str, &str, &str); 4] = [
    ("include", "loader/c/include", "ggml-fat.h"),
    ("lib/pkgconfig", "loader/c/package", "ggml-fat.pc"),
    ("lib/cmake/ggml-fat", "loader/c/package", "ggml-fat-config.cmake"),
    ("lib/cmake/ggml-fat", "loader/c/package", "ggml-fat-config-version.cmake"),
];

impl Builder {
    /// Fills `prefix` with the C header, the static and shared loader, the pkg-config and CMake files, and the
    /// variants, which go in `lib`. The folder may be moved afterwards. Returns every file.
    ///
    /// With no source at hand, the folder of ready files must be the `lib` of another such prefix.
    pub fn stage_sdk(&self, prefix: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let names: Vec<_> = self.target.linkable.iter().map(|name| name.replace("{}", LIBRARY)).collect();
        let (prefix, built) = (prefix.as_ref(), self.package_files(PACKAGE, &names)?);
        let read = |(folder, source, name): (&str, &str, &str)| {
            let path = match (self.workspace(), &self.prebuilt) {
                (Err(_), Some(lib)) => ready(&lib.join("..").join(folder), name)?,
                (root, _) => root?.join(source).join(name),
            };
            fs::read_to_string(&path).map_err(Error::io("read", &path))
        };
        let texts = TEXTS.map(read).into_iter().collect::<Result<Vec<_>, _>>()?;

        // What the static library needs.
        let system = match self.target.system {
            System::Linux => "-lpthread -ldl -lm -lrt -lutil",
            System::Windows => "-lntdll -luserenv -lws2_32 -ldbghelp",
        };
        let mut files = self.stage(prefix.join("lib"))?;
        for (from, name) in built.iter().zip(&names) {
            files.push(stage::place(from, &prefix.join("lib"), name)?);
        }
        for ((folder, _, name), text) in TEXTS.into_iter().zip(texts) {
            let text = text.replace("@VERSION@", env!("CARGO_PKG_VERSION")).replace("@SYSTEM_LIBRARIES@", system);
            files.push(stage::write(text.as_bytes(), &prefix.join(folder), name, 0o644)?);
        }
        Ok(files)
    }
}
