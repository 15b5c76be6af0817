//! The user's list of switches. An upgrade may delete a whole folder, and with it every other sign that it was switched.

use crate::digest;
use ggml_fat_platform::files;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct Switch {
    version: u32,
    /// What the user named.
    pub target: PathBuf,
    pub folder: PathBuf,
}

fn home() -> Option<PathBuf> {
    Some(files::state_home()?.join("ggml-fat-use"))
}

/// Where the copy of the command that hooks start is kept, with its library.
pub(crate) fn keeper_folder() -> Option<PathBuf> {
    Some(home()?.join("keeper"))
}

fn file_for(folder: &Path) -> Option<PathBuf> {
    Some(home()?.join(digest::key(folder) + ".json"))
}

pub(crate) fn all() -> Vec<Switch> {
    let files = home().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let switches = files.filter_map(|file| serde_json::from_slice::<Switch>(&fs::read(file.path()).ok()?).ok());
    switches.filter(|switch| switch.version == VERSION).collect()
}

/// A user with no home can still switch, so a failure is passed over.
pub(crate) fn remember(target: &Path, folder: &Path) {
    // A hook names a folder of packages, where the user named something that is easier to recognise.
    if all().iter().any(|switch| switch.folder == folder && switch.target.exists()) {
        return;
    }
    let switch = Switch { version: VERSION, target: target.into(), folder: folder.into() };
    if let Some((file, bytes)) = file_for(folder).zip(serde_json::to_vec_pretty(&switch).ok()) {
        files::update(&file, &bytes, 0o644).ok();
    }
}

/// With the last switch, the keeper goes too.
pub(crate) fn forget(folder: &Path) {
    let Some((file, home)) = file_for(folder).zip(home()) else { return };
    let is_last = || home.read_dir().is_ok_and(|all| all.flatten().all(|entry| Some(entry.path()) == keeper_folder()));
    if fs::remove_file(file).is_ok() && is_last() {
        files::remove(&home).ok();
    }
}
