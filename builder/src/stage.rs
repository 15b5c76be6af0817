//! Putting a file in place so that a reader sees the old one or the new one, whole.

use crate::Error;
use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Copies `from` to `name` in `folder`. A process that has the old file mapped keeps it, and an equal file is left
/// untouched.
pub(crate) fn place(from: &Path, folder: &Path, name: &str) -> Result<PathBuf, Error> {
    write(&fs::read(from).map_err(Error::io("read", from))?, folder, name, 0o755)
}

/// Like [`place`], from memory.
pub(crate) fn write(bytes: &[u8], folder: &Path, name: &str, mode: u32) -> Result<PathBuf, Error> {
    let to = folder.join(name);
    if to.is_file() && fs::read(&to).is_ok_and(|old| old == bytes) {
        return Ok(to);
    }
    fs::create_dir_all(folder).map_err(Error::io("create the folder", folder))?;
    let file = tempfile::Builder::new().prefix(".staging-").tempfile_in(folder);
    let mut file = file.map_err(Error::io("write in", folder))?;
    file.write_all(bytes)
        .and_then(|()| file.as_file().set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| file.into_temp_path().persist(&to).map_err(|failure| failure.error))
        .map_err(Error::io("write", &to))?;
    Ok(to)
}
