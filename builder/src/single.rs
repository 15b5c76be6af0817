//! Building the library that holds every tier: shared, as the stand-in, and static.

use crate::cargo::{Cargo, Source};
use crate::{Builder, Error, crate_suffix, ready, stage};
use ggml_fat_platform::names;
use std::path::{Path, PathBuf};

const SHARED: &str = "ggml-fat-stand-in";
const STATIC: &str = "ggml-fat-static";

/// The stand-in's file name. No host takes it for a backend until `ggml-fat use` copies it under another.
pub fn stand_in_name() -> String {
    names::library(SHARED)
}

impl Builder {
    /// Builds the stand-in, and puts it in `out`. Ready files from a release that had none give [`Error::Missing`].
    pub fn stage_stand_in(&self, out: impl AsRef<Path>) -> Result<PathBuf, Error> {
        stage::place(&self.stand_in()?, out.as_ref(), &self.target.system.library(SHARED))
    }

    /// The same, as the file `name`, which programs that are linked with it then need.
    pub fn stage_stand_in_as(&self, out: impl AsRef<Path>, name: &str) -> Result<PathBuf, Error> {
        let built = self.stand_in()?;
        let mut bytes = std::fs::read(&built).map_err(Error::io("read", &built))?;
        // Where libraries record their name, the stand-in's build script gives it a long one, to be written over.
        let long = self.target.system.library(SHARED) + &".0".repeat(name.len());
        if let Some(start) = memchr::memmem::find(&bytes, long.as_bytes()) {
            bytes[start..][..=name.len()].copy_from_slice(format!("{name}\0").as_bytes());
        }
        stage::write(&bytes, out.as_ref(), name, 0o755)
    }

    /// The stand-in, where it was built or lies ready.
    pub fn stand_in(&self) -> Result<PathBuf, Error> {
        let system = self.target.system;
        match &self.prebuilt {
            Some(folder) => ready(folder, &system.library(SHARED)),
            None => self.build_single(SHARED, system.library(&SHARED.replace('-', "_"))),
        }
    }

    /// Builds the static `ggml-cpu`, and puts it in `out`.
    pub fn stage_static(&self, out: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let name = self.target.static_library("ggml-cpu");
        let built = match &self.prebuilt {
            Some(folder) => ready(folder, &name)?,
            None => self.build_single(STATIC, self.target.static_library(&STATIC.replace('-', "_")))?,
        };
        self.stage_archive(&built, out.as_ref(), &name)
    }

    /// Only a workspace can leave tiers out.
    fn build_single(&self, package: &str, file: String) -> Result<PathBuf, Error> {
        self.check_tiers()?;
        let cargo = self.cargo()?;
        let is_partial = self.get_tiers() != crate::Tier::ours(self.target.arch);
        let tiers = self.tiers.iter().filter(|_| is_partial && !matches!(cargo.source, Source::Vendored(_)));
        let features = tiers.map(|tier| format!("ggml-fat-single/ggml-fat-tier-{}", crate_suffix(tier))).collect();
        Ok(Cargo { features, ..cargo }.build(&[(package.into(), file)])?.remove(0))
    }
}
