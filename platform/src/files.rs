//! Modes, links, change detection, and replacing files in one step.

pub use crate::system::disk::*;
use std::fs;
use std::io::{self, Write};
use std::path::Path;

/// For `map_err`: adds to an error what was being done, and to which file. `fs_err` does that for std's own file calls.
pub fn cannot<'a>(action: &'a str, path: &'a (impl AsRef<Path> + ?Sized)) -> impl FnOnce(io::Error) -> io::Error + 'a {
    move |cause| io::Error::new(cause.kind(), format!("cannot {action} {}: {cause}", path.as_ref().display()))
}

/// Puts `bytes` at `path` so that a reader sees the old file or the new one, whole, and a process that has the old one
/// mapped keeps it. With no `mode` it gets what any new file does.
pub fn replace(path: &Path, bytes: &[u8], mode: Option<u32>) -> io::Result<()> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let mut builder = tempfile::Builder::new();
    as_usual(&mut builder);
    // In this form a path may have any length.
    let mut file = builder.prefix(".staging-").tempfile_in(folder.canonicalize()?)?;
    file.write_all(bytes)?;
    let draft = file.into_temp_path().keep()?;
    let outcome = mode.map_or(Ok(()), |mode| set_mode(&draft, mode)).and_then(|()| rename(&draft, path));
    outcome.inspect_err(|_| drop(remove(&draft)))
}

/// As [`replace`], but makes the folder, and leaves an equal file untouched.
pub fn update(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    if path.is_file() && fs::read(path).is_ok_and(|old| old == bytes) {
        return Ok(());
    }
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    replace(path, bytes, Some(mode))
}
