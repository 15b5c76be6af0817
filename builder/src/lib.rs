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
mod dependency;
mod error;
#[cfg(feature = "build-script")]
mod script;
mod sdk;
mod seal;
mod single;
mod stage;

pub use error::Error;
pub use ggml_fat_platform::target::Target;
pub use ggml_fat_tiers::Tier;
pub use single::stand_in_name;

use cargo::{Cargo, Source};
use ggml_fat_platform::target::System;
use ggml_fat_tiers::OURS;
use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

const PREBUILT: &str = "GGML_FAT_PREBUILT";
const SYSROOT: &str = "GGML_FAT_SYSROOT";
const PROGRAM: &str = "ggml-fat";

/// What to build, and how.
#[derive(Clone, Debug)]
pub struct Builder {
    /// Empty for all of the target's.
    tiers: Vec<&'static Tier>,
    target: &'static Target,
    source: Option<Source>,
    prebuilt: Option<PathBuf>,
    sysroot: Option<PathBuf>,
    target_dir: Option<PathBuf>,
    incremental: bool,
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
            tiers: Vec::new(),
            target: Target::HOST,
            source: None,
            prebuilt: folder(PREBUILT),
            sysroot: folder(SYSROOT),
            target_dir: None,
            incremental: false,
            quiet: false,
        }
    }

    /// Only these tiers; every tier if there are none.
    pub fn tiers(mut self, tiers: &[&'static Tier]) -> Self {
        self.tiers = tiers.to_vec();
        self.tiers.sort_by_key(|tier| tier.score());
        self.tiers.dedup();
        self
    }

    /// For this target, not this machine's. Cargo must have its standard library and a linker for it.
    pub fn target(mut self, target: &'static Target) -> Self {
        self.target = target;
        self
    }

    /// Builds the workspace in this folder, even if ready libraries were named before.
    pub fn source(mut self, folder: impl Into<PathBuf>) -> Self {
        (self.source, self.prebuilt) = (Some(Source::Workspace(folder.into())), None);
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

    /// For work on the kernels: a later build compiles only what has changed. The bytes are then not a release's, and
    /// the build goes into `incremental` inside the target folder.
    pub fn incremental(mut self, incremental: bool) -> Self {
        self.incremental = incremental;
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
        built
            .iter()
            .zip(self.get_tiers())
            .map(|(from, tier)| stage::place(from, out.as_ref(), &self.file_name(tier)))
            .collect()
    }

    /// Builds the `ggml-fat` program for the target's baseline, and puts it in `out`.
    pub fn stage_program(&self, out: impl AsRef<Path>) -> Result<PathBuf, Error> {
        let name = [self.program_name()];
        stage::place(&self.package_files(PROGRAM, &name)?[0], out.as_ref(), &name[0])
    }

    /// The target that it builds for.
    pub fn get_target(&self) -> &'static Target {
        self.target
    }

    fn get_tiers(&self) -> &[&'static Tier] {
        if self.tiers.is_empty() { Tier::ours(self.target.arch) } else { &self.tiers }
    }

    /// What a tier's library is called on the target.
    pub fn file_name(&self, tier: &Tier) -> String {
        self.target.system.library(&format!("ggml-cpu-{tier}"))
    }

    /// What the `ggml-fat` program is called on the target.
    pub fn program_name(&self) -> String {
        self.target.system.program(PROGRAM)
    }

    /// Files that one package makes under their final names.
    fn package_files(&self, package: &str, names: &[String]) -> Result<Vec<PathBuf>, Error> {
        match &self.prebuilt {
            Some(folder) => names.iter().map(|name| ready(folder, name)).collect(),
            None => self.cargo()?.build(&names.iter().map(|name| (package.into(), name.clone())).collect::<Vec<_>>()),
        }
    }

    fn check_tiers(&self) -> Result<(), Error> {
        match self.get_tiers().iter().find(|tier| !Tier::ours(self.target.arch).contains(tier)) {
            Some(tier) if tier.arch() == self.target.arch => Err(Error::ForeignTier(tier.name)),
            Some(tier) => Err(Error::OtherArchitecture(tier, self.target)),
            None => Ok(()),
        }
    }

    fn libraries(&self) -> Result<Vec<PathBuf>, Error> {
        self.check_tiers()?;
        let tiers = self.get_tiers();
        if let Some(folder) = &self.prebuilt {
            return tiers.iter().map(|tier| ready(folder, &self.file_name(tier))).collect();
        }
        let wanted = tiers.iter().copied().map(crate_suffix);
        let wanted =
            wanted.map(|name| (format!("ggml-cpu-{name}"), self.target.system.library(&format!("ggml_cpu_{name}"))));
        self.cargo()?.build(&wanted.collect::<Vec<_>>())
    }

    fn cargo(&self) -> Result<Cargo<'_>, Error> {
        let source = match &self.source {
            Some(Source::Workspace(other)) if !is_workspace(other) => return Err(Error::NotSource(other.clone())),
            Some(source) => source.clone(),
            None => Source::Workspace(source_dir().ok_or(Error::NoSource)?),
        };
        let (target, target_dir) = (self.target, self.target_dir.as_deref());
        let sysroot = self.sysroot.as_deref().filter(|_| target.system == System::Linux);
        Ok(Cargo {
            source,
            target,
            target_dir,
            sysroot,
            features: Vec::new(),
            incremental: self.incremental,
            quiet: self.quiet,
        })
    }
}

/// The ggml-fat workspace that Cargo is running this program from, or that built it where it lies.
pub fn source_dir() -> Option<PathBuf> {
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from).unwrap_or_default();
    let program = env::current_exe().unwrap_or_default();
    // Cargo locks each profile's folder. A package unpacked elsewhere in the target folder is not its build.
    let mut from_profile = program.ancestors().skip_while(|folder| !folder.join(".cargo-lock").is_file());
    let target = from_profile.find(|folder| folder.join(".rustc_info.json").is_file());
    let mut folders = package.ancestors().chain(target.and_then(Path::parent));
    folders.find(|folder| folder.is_absolute() && is_workspace(folder)).map(PathBuf::from)
}

/// For tests: a folder with an up-to-date library for every tier, or for those that `GGML_FAT_PREBUILT` has. Do not
/// write to it.
pub fn fresh() -> Result<PathBuf, Error> {
    let builder = Builder::new();
    let is_wanted = |tier: &&Tier| builder.prebuilt.as_ref().is_none_or(|ready| ready.join(tier.file_name()).is_file());
    fresh_tiers(&OURS.iter().copied().filter(is_wanted).collect::<Vec<_>>())
}

/// For tests: a folder with an up-to-date library for at least these tiers. Do not write to it.
pub fn fresh_tiers(tiers: &[&'static Tier]) -> Result<PathBuf, Error> {
    let builder = Builder::new().tiers(tiers).quiet(true);
    if let Some(folder) = &builder.prebuilt {
        builder.libraries()?;
        return std::path::absolute(folder).map_err(Error::io("find", folder));
    }
    // Each set of tiers has its own folder, so none holds a library that this call did not refresh.
    let name = if builder.get_tiers() == OURS { "all".into() } else { tier_names(&builder.tiers, "+") };
    let folder = builder.cargo()?.target_dir()?.join("variants").join(name);
    builder.stage(&folder)?;
    Ok(folder)
}

/// A package's name can have no dot.
fn crate_suffix(tier: &Tier) -> String {
    tier.name.replace('.', "_")
}

fn is_workspace(folder: &Path) -> bool {
    folder.join("Cargo.toml").is_file() && folder.join("cpu-variants/variants").is_dir()
}

fn ready(folder: &Path, name: &str) -> Result<PathBuf, Error> {
    let path = folder.join(name);
    if path.is_file() { Ok(path) } else { Err(Error::Missing(path)) }
}

/// A name for a folder that belongs to `value`.
fn key(value: &impl Hash) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(value))
}

fn tier_names(tiers: &[&Tier], separator: &str) -> String {
    tiers.iter().map(|tier| tier.name).collect::<Vec<_>>().join(separator)
}
