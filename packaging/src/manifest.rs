//! The manifest at the root of a package.

use crate::error::{error, fail};
use crate::{Error, Limits, Result, Sha256, text};
use ggml_fat_platform::toolchain;
use serde::{Deserialize, Serialize};
use std::{fmt, path::Path, str::FromStr};

/// What a package holds and needs. Readers ignore keys that they do not know.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Manifest {
    /// The version of this format.
    pub format: u32,
    /// The app's name.
    pub name: String,
    /// The app's version.
    pub version: String,
    /// The system and architecture, as in `linux-x86_64`.
    pub platform: String,
    /// `cpu`, or the GPU backend that comes with it.
    pub flavour: String,
    /// The ggml-fat release that made the package.
    pub packer: String,
    /// The oldest glibc that runs everything but the GPU backends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub glibc: Option<Glibc>,
    /// Globs for the libraries that the package leaves to the system.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub system_libraries: Vec<String>,
    /// Globs for the binaries that choose their own instructions at run time.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub self_dispatching: Vec<String>,
    /// The ggml versions that the variants serve.
    #[serde(default)]
    pub ggml: Ggml,
    /// The CPU variants.
    #[serde(default, rename = "variant")]
    pub variants: Vec<VariantEntry>,
    /// Every file but the manifest.
    #[serde(default, rename = "file")]
    pub files: Vec<FileEntry>,
}

/// The ggml versions that a package's variants serve.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Ggml {
    /// The oldest that our variants load in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oldest: Option<String>,
    /// The newest that they are known to work in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub newest: Option<String>,
    /// The version of the app's own ggml.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub app: Option<String>,
}

/// A CPU variant in a package.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct VariantEntry {
    /// The tier's name.
    pub tier: String,
    /// The library, relative to the manifest.
    pub path: String,
    /// `ggml-fat` or `upstream`.
    pub origin: String,
    /// The CPU features that it needs.
    pub features: Vec<String>,
}

/// A file in a package.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FileEntry {
    /// Relative to the manifest, with `/`.
    pub path: String,
    /// In bytes.
    pub size: u64,
    /// The permission bits, written in octal.
    #[serde(with = "octal")]
    pub mode: u32,
    /// The hash of the content.
    pub sha256: Sha256,
}

impl Manifest {
    /// The manifest's file name.
    pub const FILE_NAME: &str = "ggml-fat-manifest.toml";
    pub(crate) const FORMAT: u32 = 1;

    /// Reads the manifest in `folder`, if there is one.
    pub fn find(folder: &Path) -> Result<Option<Self>> {
        Self::find_within(folder, Limits::default())
    }

    pub(crate) fn find_within(folder: &Path, limits: Limits) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE_NAME);
        path.exists().then(|| Self::read(&path, path.display(), limits)).transpose()
    }

    /// Errors call the file `name`.
    pub(crate) fn read(path: &Path, name: impl fmt::Display, limits: Limits) -> Result<Self> {
        let text = text::read(path)?;
        check_size(&text, limits).and_then(|()| text.parse()).map_err(|error| error.within(name))
    }

    pub(crate) fn to_toml(&self) -> String {
        toml::to_string(self).expect("a manifest has only strings, numbers and tables")
    }
}

/// The parser takes a hundred times its input in memory for some texts, so one may have no more parts than a list of
/// the most files does. A file takes 31 tokens, 2 of which open a table.
fn check_size(text: &str, limits: Limits) -> Result<()> {
    use toml_parser::lexer::TokenKind::{Dot, LeftCurlyBracket, LeftSquareBracket};
    let entries = limits.entries.max(Limits::default().entries);
    let (mut tokens, mut tables) = (0_u64, 0_u64);
    for token in toml_parser::Source::new(text).lex() {
        tokens += 1;
        tables += u64::from(matches!(token.kind(), Dot | LeftCurlyBracket | LeftSquareBracket));
        if (tokens / 32).max(tables.saturating_sub(1000) / 2) > entries {
            fail!(Limit, "it is longer than a manifest for the limit of {entries} entries");
        }
    }
    Ok(())
}

impl FromStr for Manifest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: u32,
        }
        let malformed = |cause: toml::de::Error| {
            let before = cause.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            error!(Archive, "line {}: {:.200}", before.split('\n').count(), cause.message())
        };
        let Header { format } = toml::from_str(text).map_err(malformed)?;
        if format != Self::FORMAT {
            fail!(Archive, "this is manifest format {format}, and this ggml-fat reads {}; upgrade it", Self::FORMAT);
        }
        toml::from_str(text).map_err(malformed)
    }
}

pub(crate) mod octal {
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    #[expect(clippy::trivially_copy_pass_by_ref, reason = "serde fixes the signature")]
    pub fn serialize<S: Serializer>(mode: &u32, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{mode:o}"))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
        let mode = u32::from_str_radix(&String::deserialize(deserializer)?, 8).ok().filter(|&mode| mode <= 0o777);
        mode.ok_or_else(|| D::Error::custom("a mode is three octal digits"))
    }
}

/// A glibc release, such as 2.34.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Glibc(u32, u32);

impl Glibc {
    /// The one that this process runs on.
    pub(crate) fn running() -> Option<Self> {
        toolchain::glibc_version()?.parse().ok()
    }
}

impl FromStr for Glibc {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut parts = text.trim().split('.').map(str::parse);
        match (parts.next(), parts.next()) {
            (Some(Ok(major)), Some(Ok(minor))) => Ok(Self(major, minor)),
            _ => Err(error!(Config, "{text:?} is not a glibc version, such as 2.28")),
        }
    }
}

impl fmt::Display for Glibc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

impl From<Glibc> for String {
    fn from(version: Glibc) -> Self {
        version.to_string()
    }
}

impl TryFrom<String> for Glibc {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
