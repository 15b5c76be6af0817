//! Where to look for variants, and which files there are candidates.

use crate::Tier;
use ggml_fat_platform::{library, this_process};
use std::cmp::Reverse;
use std::io;
use std::path::{Path, PathBuf};

/// The variable that lists folders to search first.
pub(crate) const PATH: &str = "GGML_FAT_PATH";

/// The folders that `GGML_FAT_PATH` names. An empty entry does not mean the working directory.
pub(crate) fn named_folders() -> Vec<PathBuf> {
    let list = this_process::trusted_variable(PATH).unwrap_or_default();
    std::env::split_paths(&list).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

/// Beside the executable, beside the library that holds the loader, and `../lib` from each. Each is worked out only
/// when those before it have failed.
pub(crate) fn default_folders() -> impl Iterator<Item = PathBuf> {
    let executable = || Some(std::env::current_exe().ok()?.parent()?.to_owned());
    let library = || Some(library::own_file()?.parent()?.to_owned());
    let lib_beside = |folder: PathBuf| Some(folder.parent()?.join("lib"));
    (0..4).filter_map(move |step| match step {
        0 => executable(),
        1 => library(),
        2 => lib_beside(executable()?),
        _ => lib_beside(library()?),
    })
}

/// Every file in a folder that is named like a variant, with the tier that its name gives, best first.
pub(crate) fn candidates(folder: &Path) -> io::Result<Vec<(PathBuf, Option<&'static Tier>)>> {
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        let name = entry.file_name();
        let name = name.to_string_lossy();
        if let Some(tier) = Tier::name_in(&name) {
            files.push((entry.path(), Tier::named(tier)));
        }
    }
    files.sort_by_cached_key(|(path, tier)| (Reverse(tier.map(Tier::score)), path.clone()));
    Ok(files)
}
