//! Builds the variant libraries with Cargo and stages them under ggml's file names.
//!
//! `cargo test` does not build a sibling cdylib, so whatever loads a variant asks this crate for it first. The
//! caller's `RUSTFLAGS` and profile variables never reach the libraries.
//!
//! | Variable | Effect |
//! |---|---|
//! | `GGML_FAT_PREBUILT` | Take the libraries from this folder, and build nothing |
//! | `GGML_FAT_SYSROOT` | Link against the glibc in this folder |

#![forbid(unsafe_code)]

mod cargo;
mod error;
#[cfg(feature = "build-script")]
mod script;
mod sdk;
mod stage;

pub use error::Error;
pub use ggml_fat_tiers::Tier;

use cargo::Cargo;
use ggml_fat_tiers::OURS;
use std::env;
use std::path::{Path, PathBuf};

const PREBUILT: &str = "GGML_FAT_PREBUILT";
const SYSROOT: &str = "GGML_FAT_SYSROOT";
const PROGRAM: &str = "ggml-fat";

/// What to build, and how.
#[derive(Clone, Debug)]
pub struct Builder {
    tiers: Vec<&'static Tier>,
    source: Option<PathBuf>,
    prebuilt: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    target_dir: Option<PathBuf>,
    quiet: bool,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// Every tier, from the workspace that [`source_dir`] finds, with the variables' settings.
    pub fn new() -> Self {
        let folder = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        Self {
            tiers: OURS.to_vec(),
            source: None,
            prebuilt: folder(PREBUILT),
            sysroot: folder(SYSROOT),
            target_dir: None,
            quiet: false,
        }
    }

    /// Only these tiers; every tier if there are none.
    pub fn tiers(mut self, tiers: &[&'static Tier]) -> Self {
        self.tiers = if tiers.is_empty() { OURS } else { tiers }.to_vec();
        self.tiers.sort_by_key(|tier| tier.score());
        self.tiers.dedup();
        self
    }

    /// Builds the workspace in this folder, even if ready libraries were named before.
    pub fn source(mut self, folder: impl Into<PathBuf>) -> Self {
        (self.source, self.prebuilt) = (Some(folder.into()), None);
        self
    }

    /// Takes ready files from this folder, and builds nothing.
    pub fn prebuilt(mut self, folder: impl Into<PathBuf>) -> Self {
        self.prebuilt = Some(folder.into());
        self
    }

    /// Links against the glibc in this folder. The build goes into `sysroot` inside the target folder.
    pub fn sysroot(mut self, folder: impl Into<PathBuf>) -> Self {
        self.sysroot = Some(folder.into());
        self
    }

    /// Builds in this folder, not in the workspace's own.
    pub fn target_dir(mut self, folder: impl Into<PathBuf>) -> Self {
        self.target_dir = Some(folder.into());
        self
    }

    /// Keeps Cargo's output off stderr; a failure carries it instead.
    pub fn quiet(mut self, quiet: bool) -> Self {
        self.quiet = quiet;
        self
    }

    /// Builds the libraries and puts them in `out`, lowest tier first. Nothing there changes unless all were built,
    /// and other files are left alone.
    pub fn stage(&self, out: impl AsRef<Path>) -> Result<Vec<PathBuf>, Error> {
        let built = self.libraries()?;
        built.iter().zip(&self.tiers).map(|(from, tier)| stage::place(from, out.as_ref(), &tier.file_name())).collect()
    }

    /// Builds the `ggml-fat` program for baseline x86-64, and puts it in `out`.
    pub fn stage_program(&self, out: impl AsRef<Path>) -> Result<PathBuf, Error> {
        stage::place(&self.package_files(PROGRAM, &[PROGRAM])?[0], out.as_ref(), PROGRAM)
    }

    /// Files that one package makes under their final names.
    fn package_files(&self, package: &str, names: &[&str]) -> Result<Vec<PathBuf>, Error> {
        match &self.prebuilt {
            Some(folder) => names.iter().map(|name| ready(folder, name)).collect(),
            None => self.cargo()?.build(&names.iter().map(|&name| (package.into(), name.into())).collect::<Vec<_>>()),
        }
    }

    fn libraries(&self) -> Result<Vec<PathBuf>, Error> {
        if let Some(tier) = self.tiers.iter().find(|tier| !OURS.contains(tier)) {
            return Err(Error::ForeignTier(tier.name));
        }
        if let Some(folder) = &self.prebuilt {
            return self.tiers.iter().map(|tier| ready(folder, &tier.file_name())).collect();
        }
        let wanted = self.tiers.iter().map(|tier| (format!("ggml-cpu-{tier}"), format!("libggml_cpu_{tier}.so")));
        self.cargo()?.build(&wanted.collect::<Vec<_>>())
    }

    fn cargo(&self) -> Result<Cargo<'_>, Error> {
        let source = self.source.clone().or_else(source_dir).ok_or(Error::NoSource)?;
        if !is_workspace(&source) {
            return Err(Error::NotSource(source));
        }
        let (target_dir, sysroot) = (self.target_dir.as_deref(), self.sysroot.as_deref());
        Ok(Cargo { source, target_dir, sysroot, quiet: self.quiet })
    }
}

/// The ggml-fat workspace that Cargo is running this program from, or in whose target folder the program lies.
pub fn source_dir() -> Option<PathBuf> {
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
    let program = env::current_exe().unwrap_or_default();
    let target = program.ancestors().find(|folder| folder.join(".rustc_info.json").is_file());
    let mut folders = package.ancestors().chain(target.and_then(Path::parent));
    folders.find(|folder| folder.is_absolute() && is_workspace(folder)).map(PathBuf::from)
}

/// For tests: a folder with an up-to-date library for every tier. Do not write to it.
pub fn fresh() -> Result<PathBuf, Error> {
    fresh_tiers(OURS)
}

/// For tests: a folder with an up-to-date library for at least these tiers. Do not write to it.
pub fn fresh_tiers(tiers: &[&'static Tier]) -> Result<PathBuf, Error> {
    let builder = Builder::new().tiers(tiers).quiet(true);
    if let Some(folder) = &builder.prebuilt {
        builder.libraries()?;
        return std::path::absolute(folder).map_err(Error::io("find", folder));
    }
    // Each set of tiers has its own folder, so none holds a library that this call did not refresh.
    let name = if builder.tiers == OURS { "all".into() } else { tier_names(&builder.tiers, "+") };
    let folder = builder.cargo()?.target_dir()?.join("variants").join(name);
    builder.stage(&folder)?;
    Ok(folder)
}

fn is_workspace(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file() && folder.join("cpu-variants/variants").is_dir()
}

fn ready(folder: &Path, name: &str) -> Result<PathBuf, Error> {
    let path = folder.join(name);
    if path.is_file() { Ok(path) } else { Err(Error::Missing(path)) }
}

fn tier_names(tiers: &[&Tier], separator: &str) -> String {
    tiers.iter().map(|tier| tier.name).collect::<Vec<_>>().join(separator)
}
