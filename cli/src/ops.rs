//! `ggml-fat ops`: test or time operators on a folder of variants.

use crate::variants::Variants;
use ggml_fat_conformance::Error;
pub use ggml_fat_conformance::OpsArgs as Args;
use ggml_fat_tiers::Tier;
use std::env;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

enum Folder {
    Named(PathBuf),
    Staged(tempfile::TempDir),
}

impl AsRef<Path> for Folder {
    fn as_ref(&self) -> &Path {
        match self {
            Self::Named(folder) => folder,
            Self::Staged(folder) => folder.path(),
        }
    }
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let find = |tiers: &[&'static Tier]| default_folder(tiers).map_err(|error| Error::Failed(format!("{error:#}")));
    exit_code(ggml_fat_conformance::ops(args, find))
}

/// The first folder of `GGML_FAT_PATH` that has variants, or else the variants that `build` would stage.
fn default_folder(tiers: &[&'static Tier]) -> anyhow::Result<Folder> {
    let named = env::var_os("GGML_FAT_PATH").unwrap_or_default();
    let has_variants = |folder: &PathBuf| Tier::all().any(|tier| folder.join(tier.file_name()).exists());
    if let Some(folder) = env::split_paths(&named).filter(|folder| !folder.as_os_str().is_empty()).find(has_variants) {
        return Ok(Folder::Named(folder));
    }
    let folder = tempfile::tempdir()?;
    Variants::find()?.builder.tiers(tiers).stage(&folder)?;
    Ok(Folder::Staged(folder))
}

pub fn exit_code(outcome: Result<bool, Error>) -> anyhow::Result<ExitCode> {
    match outcome {
        Ok(true) => Ok(ExitCode::SUCCESS),
        Ok(false) | Err(Error::OutputClosed) => Ok(ExitCode::FAILURE),
        Err(Error::Usage(why)) => {
            eprintln!("ggml-fat: {why}");
            Ok(ExitCode::from(2))
        }
        Err(error) => Err(error.into()),
    }
}
