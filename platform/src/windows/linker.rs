//! Working out which libraries a binary would be loaded with.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Whether an import names the library that must have it.
pub const BINDS_BY_LIBRARY: bool = true;

/// None, since every program has the system's loader.
pub fn foreign(_named: Option<&Path>, _folders: &[PathBuf]) -> Option<PathBuf> {
    None
}

/// Starts `program`.
pub fn command(_linker: Option<&Path>, program: &Path) -> Command {
    Command::new(program)
}

/// The files of all that `binary` needs, directly or not, that lie beside it or on `PATH`, but not Windows' own. None of
/// its code runs. `needed` reads one file's needs.
pub fn libraries_of(binary: &Path, _linker: Option<&Path>, needed: fn(&Path) -> Vec<String>) -> Vec<PathBuf> {
    let fold = |path: &Path| PathBuf::from(path.as_os_str().to_ascii_lowercase());
    let system = env::var_os("SystemRoot").map(|root| fold(root.as_ref()));
    let mut folders = vec![binary.with_file_name("")];
    folders.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()).filter(|folder| folder.is_absolute()));
    folders.retain(|folder| !system.as_ref().is_some_and(|system| fold(folder).starts_with(system)));
    let (mut found, mut pending) = (Vec::new(), vec![binary.to_owned()]);
    while let Some(file) = pending.pop() {
        for name in needed(&file) {
            let library = folders.iter().map(|folder| folder.join(&name)).find(|library| library.is_file());
            if let Some(library) = library.filter(|library| !found.contains(library)) {
                found.push(library.clone());
                pending.push(library);
            }
        }
    }
    found
}
