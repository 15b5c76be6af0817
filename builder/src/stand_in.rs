//! Building the stand-in for ggml's CPU library.

use crate::{Builder, Error, ready, stage};
use ggml_fat_platform::names;
use std::path::{Path, PathBuf};

const PACKAGE: &str = "ggml-fat-stand-in";

/// The stand-in's file name. No host takes it for a backend until `ggml-fat use` copies it under another.
pub fn stand_in_name() -> String {
    names::library(PACKAGE)
}

impl Builder {
    /// Builds the stand-in, and puts it in `out`. Ready files from a release that had none give [`Error::Missing`].
    pub fn stage_stand_in(&self, out: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let (name, system) = (self.target.system.library(PACKAGE), self.target.system);
        let built = match &self.prebuilt {
            Some(folder) => ready(folder, &name)?,
            None => self.cargo()?.build(&[(PACKAGE.into(), system.library(&PACKAGE.replace('-', "_")))])?.remove(0),
        };
        stage::place(&built, out.as_ref(), &name)
    }
}
