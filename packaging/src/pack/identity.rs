//! Finding out what an app is called, and which version it is.

use crate::audit::Binaries;
use crate::{Format, tree};
use std::path::Path;

/// What CMake writes into the top of a build folder.
pub const CMAKE_CACHE: &str = "CMakeCache.txt";

/// An app's name and version, as far as they are known.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub name: Option<String>,
    pub version: Option<String>,
}

impl Identity {
    /// Asks the CMake build that `folder` is or lies in, then the name of the `source`, then the app's libraries.
    pub fn find(source: &Path, folder: &Path, binaries: &Binaries) -> Self {
        let folder = folder.canonicalize().unwrap_or_default();
        let cache = folder.ancestors().take(2).find_map(|folder| std::fs::read(folder.join(CMAKE_CACHE)).ok());
        let cache = String::from_utf8_lossy(&cache.unwrap_or_default()).into_owned();
        let entry = |key: &str| {
            let value = cache.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_once('='))?.1;
            Some(value.to_owned()).filter(|value| !value.is_empty())
        };
        let source = source.canonicalize().unwrap_or_default();
        let named = Self::in_name(&source.file_name().unwrap_or_default().to_string_lossy());
        // A project that is built for us keeps its folder's name.
        let project = entry("CMAKE_PROJECT_NAME").filter(|_| source == folder);
        let version = entry("CMAKE_PROJECT_VERSION").or(named.version).or_else(|| library_version(binaries));
        Self { name: project.or(named.name), version }
    }

    /// Reads a name such as `llama-b6000-bin-ubuntu-x64.zip` or `app-1.2`.
    fn in_name(name: &str) -> Self {
        let stem = Format::ALL.iter().find_map(|format| name.strip_suffix(&format!(".{format}"))).unwrap_or(name);
        let is_version = |word: &&str| {
            let number = word.strip_prefix(['v', 'b']).or(word.contains('.').then_some(word)).unwrap_or_default();
            number.split('.').all(|part| part.parse::<u64>().is_ok())
        };
        let words: Vec<_> = stem.split('-').collect();
        let at = words.iter().skip(1).position(is_version).map_or(words.len(), |at| at + 1);
        Self { name: Some(words[..at].join("-")), version: words.get(at).map(|&word| word.into()) }
    }
}

/// The version in the file name of the app's library that uses ggml.
fn library_version(binaries: &Binaries) -> Option<String> {
    let is_ggml = |name: &str| binaries.system.library_stem(name).is_some_and(|stem| stem.starts_with("ggml"));
    let users = binaries.files.iter().filter(|(_, binary)| binary.needed.iter().any(|name| is_ggml(name)));
    users.map(|(path, _)| tree::file_name(path)).filter(|name| !is_ggml(name)).find_map(|name| {
        let plain = binaries.system.library(binaries.system.library_stem(name)?);
        Some(name.strip_prefix(&plain)?.strip_prefix('.')?.to_owned()).filter(|version| version.contains('.'))
    })
}

#[cfg(test)]
mod tests {
    use super::Identity;

    #[test]
    fn a_version_is_read_from_a_files_name() {
        for (file, name, version) in [
            ("llama-b6000-bin-ubuntu-x64.zip", "llama", Some("b6000")),
            ("my-app-1.2.tar.gz", "my-app", Some("1.2")),
            ("whisper.cpp-v1.8.2", "whisper.cpp", Some("v1.8.2")),
            ("sd-master-97d2990-bin", "sd-master-97d2990-bin", None),
            ("1.0", "1.0", None),
        ] {
            assert_eq!(Identity::in_name(file), Identity { name: Some(name.into()), version: version.map(Into::into) });
        }
    }
}
