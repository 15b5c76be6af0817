//! The record that ties a build's files to the source that they were made from.

use anyhow::{Context, Result, bail, ensure};
use ggml_fat_support::{files, root, work};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

const FILE: &str = "record.json";

/// What `cargo xtask build` made. It is written last, so a build that failed has none.
#[derive(Serialize, Deserialize)]
pub struct Record {
    /// Always [`Self::FORMAT`].
    pub format: u32,
    /// `CI_BUILD_ID`, or else a name made from the time.
    pub id: String,
    /// The [`source_hash`] when the build began.
    pub source: String,
    /// The commit, with `-dirty` if files had been changed.
    pub commit: String,
    /// The compiler's version.
    pub rustc: String,
    /// The glibc that it was linked against, or `None` for the system's own.
    pub glibc: Option<String>,
    /// The tiers that it has.
    pub tiers: Vec<String>,
    /// Whether its libraries came from `GGML_FAT_PREBUILT`, and so not from the source.
    pub prebuilt: bool,
    /// The tests that a release needs.
    pub lanes: Vec<String>,
    /// The SHA-256 of every other file in the build's folder.
    pub files: BTreeMap<String, String>,
}

/// The folder of the recorded build.
pub fn build_folder() -> PathBuf {
    work().join("build")
}

impl Record {
    /// The version of this format.
    pub const FORMAT: u32 = 2;

    /// The record as it stands, whether or not it is still true.
    pub fn read() -> Result<Self> {
        let folder = build_folder();
        let text = fs_err::read(folder.join(FILE))
            .with_context(|| format!("there is no finished build in {}; run `cargo xtask build`", folder.display()))?;
        let record = serde_json::from_slice(&text).ok().filter(|record: &Self| record.format == Self::FORMAT);
        record.with_context(|| format!("the build's record is not in format {}; run `cargo xtask build`", Self::FORMAT))
    }

    /// The record of a build that is whole, unchanged, from this run and from the present source.
    pub fn verified() -> Result<Self> {
        let record = Self::read()?;
        if let Some(id) = env::var("CI_BUILD_ID").ok().filter(|id| !id.is_empty()) {
            ensure!(record.id == id, "the build was left by the run {}, and this is {id}", record.id);
        }
        ensure!(record.source == source_hash()?, "the build is stale: the source has changed; run `cargo xtask build`");
        let mut found = files::hashes(build_folder())?;
        found.remove(FILE);
        if let Some(name) = found.keys().chain(record.files.keys()).find(|&it| found.get(it) != record.files.get(it)) {
            bail!("{name} is missing, changed or not from this build");
        }
        Ok(record)
    }

    /// Finishes the build.
    pub fn write(&self) -> Result<()> {
        Ok(fs_err::write(build_folder().join(FILE), serde_json::to_string_pretty(self)?)?)
    }

    /// A short name that no other build has.
    pub fn identity(&self) -> Result<String> {
        Ok(files::sha256_of(serde_json::to_vec(self)?)[..16].into())
    }

    /// Whether the build has this tier.
    pub fn has(&self, tier: &str) -> bool {
        self.tiers.iter().any(|built| built == tier)
    }
}

/// The names, in the checkout's root, of all that a build or a lane depends on. A new crate's folder is found by itself.
pub fn sources() -> Result<Vec<String>> {
    let mut names =
        [".cargo", ".config", "Cargo.lock", "Cargo.toml", "LICENSE", "README.md", "ci"].map(String::from).to_vec();
    for folder in files::list(root())? {
        let (name, inner) = (files::name(&folder), files::list(&folder).unwrap_or_default());
        let has_crate = inner.iter().chain([&folder]).any(|it| it.join("Cargo.toml").is_file());
        if has_crate && !name.starts_with('.') && !["dist", "examples", "target"].contains(&&*name) {
            names.push(name);
        }
    }
    Ok(names)
}

/// One hash of the names and contents of the [`sources`].
pub fn source_hash() -> Result<String> {
    let mut all = BTreeMap::new();
    for name in sources()? {
        let mut hashes = files::hashes(root().join(&name))?;
        hashes.retain(|path, _| !path.contains("__pycache__"));
        all.insert(name, hashes);
    }
    Ok(files::sha256_of(serde_json::to_vec(&all)?))
}
