//! What C and C++ programs build with, laid out as an installation prefix.

use crate::{Builder, Error, seal, stage};
use ggml_fat_platform::target::System;
use ggml_fat_sys::api::{MAX_SOURCES, NEWEST_GGML, OLDEST_GGML, PARAMS};
use std::path::{Path, PathBuf};

const PACKAGE: &str = "ggml-fat-c";
const LIBRARY: &str = "ggml_fat";

/// A text file's folder in the prefix, its name, and its content before it is filled in.
type Text = (&'static str, &'static str, &'static str);

macro_rules! text {
    ($folder:literal, $name:literal) => {
        ($folder, $name, include_str!(concat!("../sdk/", $name)))
    };
}

const PROJECT_INCLUDE: Text = text!("lib/cmake/ggml-fat", "ggml-fat-project.cmake");
const TEXTS: [Text; 5] = [
    text!("include", "ggml-fat.h"),
    text!("lib/pkgconfig", "ggml-fat.pc"),
    text!("lib/cmake/ggml-fat", "ggml-fat-config.cmake"),
    text!("lib/cmake/ggml-fat", "ggml-fat-config-version.cmake"),
    PROJECT_INCLUDE,
];

impl Builder {
    /// Fills `prefix` with the C header, the pkg-config and CMake files, and in `lib` the variants, the stand-in, that
    /// again as the shared `ggml-cpu`, and the [other libraries to link](Self::stage_linkable).
    /// The folder may be moved afterwards. Returns every file.
    pub fn stage_sdk(&self, prefix: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let (prefix, lib) = (prefix.as_ref(), prefix.as_ref().join("lib"));
        let mut files = self.stage_linkable(&lib)?;
        files.extend(self.stage(&lib)?);
        files.push(self.stage_stand_in(&lib)?);
        files.push(self.stage_stand_in_as(&lib, &self.target.system.library("ggml-cpu"))?);
        for text in TEXTS {
            files.push(self.stage_text(text, prefix)?);
        }
        Ok(files)
    }

    /// Puts in `out` what programs are linked with: the loader, static and shared, and the static `ggml-cpu`.
    pub fn stage_linkable(&self, out: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let names: Vec<_> = self.target.linkable.iter().map(|name| name.replace("{}", LIBRARY)).collect();
        let (out, built) = (out.as_ref(), self.package_files(PACKAGE, &names)?);
        let place = |(from, name): (&PathBuf, &String)| {
            let is_archive = *name == self.target.static_library(LIBRARY);
            if is_archive { self.stage_archive(from, out, name) } else { stage::place(from, out, name) }
        };
        std::iter::once(self.stage_static(out)).chain(built.iter().zip(&names).map(place)).collect()
    }

    /// Puts in `prefix` only the part of the SDK that a ggml project's build needs. Returns the file to give to its
    /// `CMAKE_PROJECT_INCLUDE`.
    pub fn stage_project_include(&self, prefix: impl AsRef<Path>) -> Result<PathBuf, Error> {
        self.stage_static(prefix.as_ref().join("lib"))?;
        self.stage_text(PROJECT_INCLUDE, prefix.as_ref())
    }

    /// A static library that lies ready has been sealed already.
    pub(crate) fn stage_archive(&self, from: &Path, out: &Path, name: &str) -> Result<PathBuf, Error> {
        let bytes = match self.prebuilt {
            Some(_) => std::fs::read(from).map_err(Error::io("read", from))?,
            None => seal::seal(from, self.target)?,
        };
        stage::write(&bytes, out, name, 0o644)
    }

    fn stage_text(&self, (folder, name, text): Text, prefix: &Path) -> Result<PathBuf, Error> {
        // What the static libraries need.
        let libraries = match self.target.system {
            System::Linux => "-lpthread -ldl -lm -lrt -lutil",
            System::Windows => "-lntdll -luserenv -lws2_32 -ldbghelp",
        };
        let toolchain = self.target.triple.rsplit('-').next().unwrap_or_default();
        let archive = self.target.static_library("ggml-cpu");
        let values = [
            ("@VERSION@", env!("CARGO_PKG_VERSION")),
            ("@SYSTEM_LIBRARIES@", libraries),
            ("@PLATFORM@", &format!("{} {toolchain}", self.target.platform.replace('-', " "))),
            ("@ARCHIVE@", &archive),
            ("@EXPORTS@", &seal::exports(&prefix.join("lib").join(&archive))?.join(" ")),
            ("@OBJECT@", seal::OBJECT),
            ("@OLDEST_GGML@", OLDEST_GGML),
            ("@NEWEST_GGML@", NEWEST_GGML),
            ("@MAX_SOURCES@", &MAX_SOURCES.to_string()),
            ("@PARAMETER_BYTES@", &(4 * PARAMS).to_string()),
        ];
        let text = values.iter().fold(text.to_owned(), |text, (key, value)| text.replace(key, value));
        stage::write(text.as_bytes(), &prefix.join(folder), name, 0o644)
    }
}
