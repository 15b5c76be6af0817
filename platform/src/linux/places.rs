//! Where this system keeps programs and services.

use std::env;
use std::path::{Path, PathBuf};

/// Folders of programs that may not be on `PATH`: Homebrew's.
pub fn program_folders() -> Vec<PathBuf> {
    let prefixes =
        [env::var_os("HOMEBREW_PREFIX").map(PathBuf::from), env::home_dir().map(|home| home.join(".linuxbrew"))];
    prefixes
        .into_iter()
        .flatten()
        .chain(["/home/linuxbrew/.linuxbrew".into()])
        .map(|prefix| prefix.join("bin"))
        .collect()
}

/// Where ollama's installer puts it.
pub fn ollama() -> Vec<PathBuf> {
    vec!["/usr/local/bin/ollama".into(), "/usr/bin/ollama".into()]
}

/// Where conda's installers put an environment that all users share.
pub fn shared_conda() -> Vec<PathBuf> {
    vec!["/opt/conda".into()]
}

/// Whether conda runs an environment's `.sh` files as it activates it.
pub const CONDA_RUNS_SH: bool = true;

/// One of systemd's sets of services.
pub struct Services {
    /// The folders of its unit files. Changes go in the first.
    pub folders: Vec<PathBuf>,
    /// Whether they are the machine's, not this user's.
    pub are_shared: bool,
}

/// This user's services, and the machine's.
pub fn services() -> Vec<Services> {
    let chosen = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let own = chosen.or_else(|| Some(env::home_dir()?.join(".config"))).map(|config| config.join("systemd/user"));
    let shipped = |kind| ["/etc", "/usr/local/lib", "/usr/lib"].map(|root| Path::new(root).join("systemd").join(kind));
    let own = own.map(|own| Services { folders: [&[own][..], &shipped("user")].concat(), are_shared: false });
    own.into_iter().chain([Services { folders: shipped("system").into(), are_shared: true }]).collect()
}
