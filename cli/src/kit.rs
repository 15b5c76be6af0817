//! Our library that holds every tier, in a folder that outlasts this process.

use crate::variants::Variants;
use anyhow::Context;
use ggml_fat_builder::source_dir;
use ggml_fat_switch::Kit;
use std::env;
use std::path::PathBuf;

/// Ready files are used where they lie, so a package works on a read-only system. Others are staged in the cache.
pub fn find() -> anyhow::Result<Kit> {
    if let Some(ready) = env::var_os("GGML_FAT_PREBUILT").filter(|folder| !folder.is_empty()) {
        return Ok(Kit::at(&PathBuf::from(ready))?);
    }
    let beside = env::current_exe().context("cannot find this program")?.with_file_name("");
    if let Some(kit) = source_dir().is_none().then(|| Kit::at(&beside).ok()).flatten() {
        return Ok(kit);
    }
    Ok(Kit::in_cache(&Variants::find()?.builder)?)
}
