//! The library that a program is switched to.

use crate::{Error, Result};
use fs_err as fs;
use ggml_fat_builder::Builder;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::{files, redirect};
use std::path::{Path, PathBuf};
use std::process::Command;

/// Our library that holds every tier.
#[derive(Clone, Debug)]
pub struct Kit {
    pub(crate) library: PathBuf,
}

impl Kit {
    /// Takes the one in `folder`.
    pub fn at(folder: &Path) -> Result<Self> {
        let (folder, name) = (fs::canonicalize(folder)?, ggml_fat_builder::stand_in_name());
        let library = folder.join(&name);
        if library.is_file() { Ok(Self { library }) } else { Err(Error::Incomplete(folder, name)) }
    }

    /// Stages what `builder` gives in the user's cache, where it outlasts this process.
    pub fn in_cache(builder: &Builder) -> Result<Self> {
        let cache = files::cache_home().ok_or(Error::NoCache)?;
        let folder = cache.join("ggml-fat-variants").join(env!("CARGO_PKG_VERSION"));
        builder.stage_stand_in(&folder)?;
        Self::at(&folder)
    }

    /// Has `command`, and all that it starts, get our library in place of any CPU backend. Where the system
    /// cannot, the caller starts it from a [`Mirror`](crate::mirror::Mirror). The libraries that the program starts
    /// with have `thread_local_bytes` of thread-local variables.
    pub(crate) fn serve(&self, command: &mut Command, thread_local_bytes: u64) -> Result<()> {
        if !redirect::IS_POSSIBLE {
            return Ok(());
        }
        Ok(redirect::through(&self.library, command, thread_local_bytes)
            .map_err(cannot("hand the program", &self.library))?)
    }
}
