//! The files that a program is switched to.

use crate::error::IoContext;
use crate::{Error, Result};
use ggml_fat_builder::Builder;
use ggml_fat_platform::{files, redirect};
use ggml_fat_tiers::{OURS, Tier};
use std::path::{Path, PathBuf};
use std::process::Command;

/// A folder with the stand-in and the variants.
#[derive(Clone, Debug)]
pub struct Kit {
    pub(crate) folder: PathBuf,
    pub(crate) stand_in: PathBuf,
    pub(crate) tiers: Vec<&'static Tier>,
}

impl Kit {
    /// Takes the tiers that `folder` has.
    pub fn at(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().cannot("find", folder)?;
        let name = ggml_fat_builder::stand_in_name();
        let tiers: Vec<_> = OURS.iter().copied().filter(|tier| folder.join(tier.file_name()).is_file()).collect();
        let stand_in = folder.join(&name);
        if !stand_in.is_file() {
            return Err(Error::Incomplete(folder, name));
        }
        if tiers.is_empty() {
            return Err(Error::Incomplete(folder, Tier::file_name_for("<tier>")));
        }
        Ok(Self { folder, stand_in, tiers })
    }

    /// Stages what `builder` gives in the user's cache, where it outlasts this process.
    pub fn in_cache(builder: &Builder) -> Result<Self> {
        let cache = files::cache_home().ok_or(Error::NoCache)?;
        let folder = cache.join("ggml-fat-variants").join(env!("CARGO_PKG_VERSION"));
        builder.stage_stand_in(&folder)?;
        builder.stage(&folder)?;
        Self::at(&folder)
    }

    /// Has `command`, and all that it starts, get the stand-in in place of any CPU backend. Where the system
    /// cannot, the caller starts it from a [`Mirror`](crate::mirror::Mirror).
    pub(crate) fn serve(&self, command: &mut Command) -> Result<()> {
        if !redirect::IS_POSSIBLE {
            return Ok(());
        }
        redirect::through(&self.stand_in, command).cannot("hand the program", &self.stand_in)
    }
}
