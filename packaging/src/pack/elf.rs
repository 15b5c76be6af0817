//! Changing an ELF file's run path, in place.

use crate::audit::Binaries;
use crate::{Result, tree};
use fs_err as fs;
use memchr::memmem;
use std::path::Path;

/// Replaces the file's first C string `old` with `new`, if that is no longer.
fn replace_name(file: &Path, old: &str, new: &str) -> Result<()> {
    let mut bytes = fs::read(file)?;
    let Some(before) = memmem::find(&bytes, format!("\0{old}\0").as_bytes()).filter(|_| new.len() <= old.len()) else {
        return Ok(());
    };
    // The rest stays, since a linker may keep another name in this one's tail.
    bytes[before + 1..][..=new.len()].copy_from_slice(format!("{new}\0").as_bytes());
    Ok(fs::write(file, bytes)?)
}

/// A build folder's binaries look for each other at their absolute paths. This has their copies under `root` look in
/// the same places in the package, wherever that lies. What cannot be changed is left for the audit to report.
pub fn relocate(binaries: &Binaries, app: &Path, is_build: bool, root: &Path) -> Result<()> {
    for path in binaries.files.keys().chain(binaries.links.keys()).filter(|path| root.join(path).is_file()) {
        let Some((_, binary)) = binaries.at(path) else { continue };
        let from_origin = |entry: &String| {
            let real = Some(Path::new(entry)).filter(|entry| entry.is_absolute())?.canonicalize().ok()?;
            Some(relative(tree::folder(path), real.strip_prefix(app).ok()?.to_str()?))
        };
        if binary.run_path.iter().any(|entry| from_origin(entry).is_some() || is_build && entry.is_empty()) {
            // CMake pads the list with empty entries.
            let entries = binary.run_path.iter().filter(|entry| !entry.is_empty());
            let entries: Vec<_> = entries.map(|entry| from_origin(entry).unwrap_or_else(|| entry.clone())).collect();
            replace_name(&root.join(path), &binary.run_path.join(":"), &entries.join(":"))?;
        }
    }
    Ok(())
}

/// The entry of a run path that leads from one of the package's folders to another.
fn relative(from: &str, to: &str) -> String {
    let [from, to] = [from, to].map(|path| path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>());
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    [&["$ORIGIN"][..], &[".."].repeat(from.len() - shared), &to[shared..]].concat().join("/")
}
