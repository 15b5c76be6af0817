//! Where this system keeps programs and services.

use std::env;
use std::path::{Path, PathBuf};

fn under(variable: &str, rest: &str) -> Option<PathBuf> {
    env::var_os(variable).map(|folder| Path::new(&folder).join(rest))
}

/// Folders of programs that may not be on `PATH`. None is usual here.
pub fn program_folders() -> Vec<PathBuf> {
    Vec::new()
}

/// Where ollama's installer puts it.
pub fn ollama() -> Vec<PathBuf> {
    Vec::from_iter(under("LOCALAPPDATA", r"Programs\Ollama\ollama.exe"))
}

/// Where conda's installers put an environment that all users share.
pub fn shared_conda() -> Vec<PathBuf> {
    ["anaconda3", "miniconda3", "miniforge3"].into_iter().filter_map(|name| under("ProgramData", name)).collect()
}

/// Whether conda runs an environment's `.sh` files as it activates it.
pub const CONDA_RUNS_SH: bool = false;

/// One of systemd's sets of services.
pub struct Services {
    /// The folders of its unit files. Changes go in the first.
    pub folders: Vec<PathBuf>,
    /// Whether they are the machine's, not this user's.
    pub are_shared: bool,
}

/// None, since Windows has no systemd.
pub fn services() -> Vec<Services> {
    Vec::new()
}
