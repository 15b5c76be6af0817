//! SHA-256 values, and copying a stream while hashing it.

use crate::error::error;
use crate::{Error, Result};
use fs_err::File;
use sha2::Digest;
use std::io::{self, Read, Write};
use std::{fmt, path::Path, str::FromStr};

/// A SHA-256 value. As text it is 64 hex digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Sha256([u8; 32]);

impl Sha256 {
    /// The hash of some bytes.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    /// The hash of a file's content.
    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(File::open(path).and_then(|mut file| Self::of_reader(&mut file))?)
    }

    pub(crate) fn of_reader(reader: &mut dyn Read) -> io::Result<Self> {
        copy(reader, &mut io::sink(), &mut |_| {}).map(|(hash, _)| hash).map_err(|(Side::Read(e) | Side::Write(e))| e)
    }
}

/// The end of a copy that failed.
pub(crate) enum Side {
    Read(io::Error),
    Write(io::Error),
}

/// Copies to the end of `from`, reporting the bytes so far. Returns their hash and number.
pub(crate) fn copy(
    from: &mut dyn Read,
    to: &mut dyn Write,
    advanced: &mut dyn FnMut(u64),
) -> std::result::Result<(Sha256, u64), Side> {
    let (mut hasher, mut size, mut buffer) = (sha2::Sha256::new(), 0, vec![0; 128 << 10]);
    loop {
        match from.read(&mut buffer) {
            Ok(0) => return Ok((Sha256(hasher.finalize().into()), size)),
            Ok(count) => {
                hasher.update(&buffer[..count]);
                to.write_all(&buffer[..count]).map_err(Side::Write)?;
                size += count as u64;
                advanced(size);
            }
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
            Err(cause) => return Err(Side::Read(cause)),
        }
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}

impl FromStr for Sha256 {
    type Err = Error;

    /// Takes either letter case, a `sha256:` prefix, and a whole line of `sha256sum`'s output.
    fn from_str(text: &str) -> Result<Self> {
        let word = text.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
        let digits: Option<Vec<u32>> = word.trim_start_matches("sha256:").chars().map(|c| c.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len() == 64);
        let digits = digits.ok_or_else(|| error!(Config, "{word:.80} is not a SHA-256, which is 64 hex digits"))?;
        Ok(Self(std::array::from_fn(|i| (digits[2 * i] << 4 | digits[2 * i + 1]) as u8)))
    }
}

impl From<Sha256> for String {
    fn from(hash: Sha256) -> Self {
        hash.to_string()
    }
}

impl TryFrom<String> for Sha256 {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}
