//! The record of a switch. It is written before any change, but nothing depends on it alone: see [`original`].
//!
//! [`original`]: super::original

use crate::{Error, Result};
use fs_err as fs;
use ggml_fat_sys::stand_in;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Journal {
    version: u32,
    /// The hash of each original, by its file's name.
    pub replaced: BTreeMap<String, String>,
    pub added: BTreeSet<String>,
    /// The ggml's base library, if it lies in another folder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<PathBuf>,
}

impl Journal {
    pub fn path(folder: &Path) -> PathBuf {
        folder.join(stand_in::FOLDER).join("journal.json")
    }

    /// Empty if it is missing or damaged.
    pub fn read(folder: &Path) -> Result<Self> {
        let path = Self::path(folder);
        let bytes = if path.is_file() { fs::read(&path)? } else { Vec::new() };
        let text = String::from_utf8_lossy(&bytes);
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        if json["version"].as_u64() > Some(VERSION.into()) {
            return Err(Error::Unusable { path, fault: "was written by a later ggml-fat; use that one".into() });
        }
        let mut journal = Self { version: VERSION, ..Self::deserialize(json).unwrap_or_default() };
        let is_name = |name: &String| Path::new(name).file_name().is_some_and(|last| last == &**name);
        journal.replaced.retain(|name, _| is_name(name));
        journal.added.retain(is_name);
        Ok(journal)
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec_pretty(self).unwrap_or_default()
    }
}
