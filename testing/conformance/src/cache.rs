//! Reference results on disk. An entry is named by a hash of all that it depends on and starts with a checksum, so
//! nothing that happens to the folder can change a verdict.

use crate::files;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};
use twox_hash::XxHash3_128;

/// The ending of an entry's name, which carries the format's version.
const EXTENSION: &str = "ref1";
/// A run ends by dropping the oldest entries beyond this size.
const MAX_BYTES: u64 = 1 << 30;
/// Larger results come from cheap operators, and are computed as quickly as they are read.
const MAX_ENTRY_BYTES: usize = 16 << 20;

pub(crate) fn hash(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// How many reference results came from where.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct CacheUse {
    pub hits: u64,
    pub computed: u64,
    pub stored: u64,
    /// Why a result could not be stored.
    pub problem: Option<String>,
}

impl CacheUse {
    pub fn add(&mut self, other: Self) {
        self.hits += other.hits;
        self.computed += other.computed;
        self.stored += other.stored;
        self.problem = self.problem.take().or(other.problem);
    }

    pub fn summary(&self, folder: Option<&Path>) -> String {
        let Self { hits, computed, stored, problem } = self;
        let Some(folder) = folder else { return format!("Reference cache: off; {computed} computed") };
        let state = if *hits > 0 { "used" } else { "not used" };
        let problem = problem.as_ref().map(|cause| format!(" (cannot write: {cause})")).unwrap_or_default();
        let folder = folder.display();
        format!("Reference cache: {state}; {hits} hits, {computed} computed, {stored} stored in {folder}{problem}")
    }
}

pub(crate) struct Cache(pub Option<PathBuf>);

impl Cache {
    /// The bytes that are kept under `key`, or else what `compute` gives, which is then kept.
    pub fn get_or<E>(
        &self,
        key: &str,
        usage: &mut CacheUse,
        compute: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        let key = hash(key.as_bytes());
        let seal = |bytes: &[u8]| (hash(bytes) ^ key).to_le_bytes();
        let path = self.0.as_ref().map(|folder| folder.join(format!("{key:032x}.{EXTENSION}")));
        if let Some(entry) = path.as_ref().and_then(|path| fs::read(path).ok())
            && let Some((checksum, bytes)) = entry.split_first_chunk()
            && *checksum == seal(bytes)
        {
            usage.hits += 1;
            return Ok(bytes.to_vec());
        }
        let bytes = compute()?;
        usage.computed += 1;
        if let Some(path) = path.filter(|_| bytes.len() <= MAX_ENTRY_BYTES) {
            let write = |()| files::write_whole(&path, &[&seal(&bytes), &bytes[..]].concat());
            match fs::create_dir_all(files::folder_of(&path)).and_then(write) {
                Ok(()) => usage.stored += 1,
                Err(cause) => usage.problem = Some(cause.kind().to_string()),
            }
        }
        Ok(bytes)
    }
}

/// Keeps the folder within its size. Files that are not entries are left alone.
pub(crate) fn trim(folder: &Path) {
    trim_to(folder, MAX_BYTES);
}

fn trim_to(folder: &Path, limit: u64) {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let dated = |path: PathBuf| fs::metadata(&path).and_then(|found| Ok((found.modified()?, found.len(), path))).ok();
    let mut entries: Vec<_> =
        paths.filter(|path| path.extension() == Some(EXTENSION.as_ref())).filter_map(dated).collect();
    entries.sort();
    let mut total = 0;
    for (_, size, path) in entries.into_iter().rev() {
        total += size;
        if total > limit {
            // Another run may have removed it first.
            let _ = fs::remove_file(path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trimming_keeps_to_the_size_and_spares_other_files() {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(Some(folder.path().into()));
        for key in ["a", "b", "c"] {
            cache.get_or(key, &mut CacheUse::default(), || Ok::<_, ()>(vec![0; 84])).unwrap();
        }
        fs::write(folder.path().join("notes.txt"), [0; 999]).unwrap();
        trim_to(folder.path(), 250);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
        assert!(folder.path().join("notes.txt").exists());
    }
}
