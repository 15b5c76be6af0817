//! Writing archives reproducibly, and extracting anyone's safely.

mod decompress;
mod extract;
mod read;
mod write;

pub(crate) use extract::{Content, Extracted, Extraction};
pub(crate) use read::check_start;
pub(crate) use write::write;

use crate::error::error;
use crate::{Error, Progress, Result, text, tree};
use fs_err as fs;
use ggml_fat_builder::Target;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::{fmt, str::FromStr};

/// An archive format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
#[non_exhaustive]
pub enum Format {
    /// `zip`
    #[default]
    Zip,
    /// `tar.gz`
    TarGz,
    /// `tar.xz`
    TarXz,
    /// `tar.zst`
    TarZst,
}

impl Format {
    /// Every format.
    pub const ALL: &[Self] = &[Self::Zip, Self::TarGz, Self::TarXz, Self::TarZst];

    /// The levels of compression that it has.
    pub fn levels(self) -> RangeInclusive<u32> {
        if self == Self::TarZst { 1..=22 } else { 1..=9 }
    }

    /// The level that its own tool uses.
    fn usual_level(self) -> u32 {
        if self == Self::TarZst { 3 } else { 6 }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Zip => "zip",
            Self::TarGz => "tar.gz",
            Self::TarXz => "tar.xz",
            Self::TarZst => "tar.zst",
        })
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let wanted = name.trim().trim_start_matches('.');
        let found = Self::ALL.iter().copied().find(|format| format.to_string().eq_ignore_ascii_case(wanted));
        found.ok_or_else(|| error!(Config, "unknown format {name:?}; the formats are {}", text::list(Self::ALL)))
    }
}

impl TryFrom<String> for Format {
    type Error = Error;

    fn try_from(name: String) -> Result<Self> {
        name.parse()
    }
}

/// How much an archive may hold.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes, packed or unpacked. The default is 16 GiB.
    pub bytes: u64,
    /// The most files, folders and links. The default is 50,000.
    pub entries: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { bytes: 16 << 30, entries: 50_000 }
    }
}

/// A folder as it is, or an archive extracted for as long as this lives.
pub(crate) struct Opened {
    pub root: PathBuf,
    /// The links in a zip, which many tools extract as text files.
    pub zip_links: Vec<String>,
    _scratch: Option<tree::Scratch>,
}

impl Opened {
    pub fn new(path: &Path, scratch_parent: &Path, progress: Progress) -> Result<Self> {
        if fs::metadata(path)?.is_dir() {
            return Ok(Self { root: path.to_owned(), zip_links: Vec::new(), _scratch: None });
        }
        let scratch = tree::Scratch::new(scratch_parent)?;
        let file = fs::File::open(path)?;
        let extraction =
            Extraction { limits: Limits::default(), system: Target::HOST.system, progress, accept: &|_| Ok(()) };
        let extracted = extraction.run(&file, &scratch.path()).map_err(|error| error.within(path.display()))?;
        let links = extracted.files.into_iter().filter(|(_, content)| matches!(content, Content::Link(_)));
        let zip_links = links.filter(|_| extracted.is_zip).map(|(path, _)| path).collect();
        Ok(Self { root: extracted.root, zip_links, _scratch: Some(scratch) })
    }
}
