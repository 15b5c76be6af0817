//! What was installed in a folder, and how the folder differs from that now.

use crate::{Result, Sha256, text, tree};
use ggml_fat_platform::files;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::{fmt, path::Path};

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub archive: Sha256,
    pub name: String,
    /// The archive's tiers, including those that were not kept.
    pub tiers: Vec<String>,
    /// The public keys whose signature of the archive was verified.
    pub signed_by: Vec<String>,
    /// Set by a verification that failed.
    pub damaged: bool,
    pub files: BTreeMap<String, RecordedFile>,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum RecordedFile {
    File {
        size: u64,
        #[serde(with = "crate::manifest::octal")]
        mode: u32,
        sha256: Sha256,
        fingerprint: String,
    },
    Link {
        link: String,
    },
}

/// One way in which a package's folder differs from what was installed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "damage", content = "path", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Damage {
    /// A file's content or execute bit is not what it was.
    Changed(String),
    /// A file is gone.
    Missing(String),
    /// A file was added.
    Extra(String),
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (what, path) = match self {
            Self::Changed(path) => ("changed", path),
            Self::Missing(path) => ("missing", path),
            Self::Extra(path) => ("extra", path),
        };
        write!(f, "{what}: {}", text::plain(path))
    }
}

/// How hard to look.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// Hash only the files that the file system says were touched.
    Fingerprint,
    /// Hash every file.
    Content,
}

impl Record {
    pub fn bytes(&self) -> u64 {
        self.files.values().map(|file| if let RecordedFile::File { size, .. } = file { *size } else { 0 }).sum()
    }

    /// Lists the differences, and takes new fingerprints of the files that were touched but are intact.
    pub fn compare(&mut self, folder: &Path, depth: Depth) -> Result<Vec<Damage>> {
        let mut present = if folder.is_dir() { tree::walk(folder)? } else { BTreeMap::new() };
        let mut damage = Vec::new();
        for (path, file) in &mut self.files {
            match present.remove(path) {
                None => damage.push(Damage::Missing(path.clone())),
                Some(metadata) if file.is_intact(&folder.join(path), &metadata, depth) => {}
                Some(_) => damage.push(Damage::Changed(path.clone())),
            }
        }
        damage.extend(present.into_keys().map(Damage::Extra));
        Ok(damage)
    }
}

impl RecordedFile {
    fn is_intact(&mut self, path: &Path, metadata: &Metadata, depth: Depth) -> bool {
        match self {
            Self::Link { link } => fs::read_link(path).is_ok_and(|target| target == Path::new(link)),
            Self::File { size, mode, sha256, fingerprint } => {
                let before = std::mem::replace(fingerprint, files::fingerprint(metadata));
                let untouched = depth == Depth::Fingerprint && before == *fingerprint;
                metadata.is_file()
                    && metadata.len() == *size
                    && files::mode(metadata) & *mode & 0o500 == *mode & 0o500
                    && (untouched || Sha256::of_file(path).is_ok_and(|hash| hash == *sha256))
            }
        }
    }
}
