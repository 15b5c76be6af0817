//! Where this program gets the variants: ready files, its source, itself, or its own folder.

use anyhow::{Context, ensure};
use ggml_fat_builder::{Builder, source_dir};
use ggml_fat_tiers::table::X64_TIER;
use std::path::PathBuf;
use std::{env, fs};

/// Each variant's file name and content. Empty unless this program was installed; see `build.rs`.
const EMBEDDED: &[(&str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/embedded.rs"));

pub struct Variants {
    /// Good for as long as this value lives.
    pub builder: Builder,
    /// The program to ship, if the builder has none.
    pub program: Option<PathBuf>,
    _unpacked: Option<tempfile::TempDir>,
}

impl Variants {
    pub fn find() -> anyhow::Result<Self> {
        let (builder, this) = (Builder::new(), env::current_exe().context("cannot find this program")?);
        if let Some(ready) = env::var_os("GGML_FAT_PREBUILT").filter(|folder| !folder.is_empty()) {
            let program = (!PathBuf::from(ready).join("ggml-fat").is_file()).then_some(this);
            return Ok(Self { builder, program, _unpacked: None });
        }
        // With a shared target folder, Cargo may hand a checkout's program what an installed one embedded.
        if source_dir().is_some() {
            return Ok(Self { builder, program: None, _unpacked: None });
        }
        if !EMBEDDED.is_empty() {
            let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
            for (name, content) in EMBEDDED {
                let path = folder.path().join(name);
                fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
            }
            return Ok(Self { builder: builder.prebuilt(folder.path()), program: Some(this), _unpacked: Some(folder) });
        }
        ensure!(
            this.with_file_name(X64_TIER.file_name()).is_file(),
            "this ggml-fat has no variants beside it or in it, and no source; use the one in the package, or set \
             GGML_FAT_PREBUILT to a folder of variants"
        );
        Ok(Self { builder: builder.prebuilt(this.with_file_name("")), program: Some(this), _unpacked: None })
    }
}
