//! Hashes the reference's source, for the cache's keys: no edit to it can then meet a stale result.

use std::hash::{DefaultHasher, Hasher};
use std::path::Path;
use std::{fs, io};

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_file() {
        return fs::read(path).map(|bytes| hasher.write(&bytes));
    }
    let mut entries = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    entries.sort();
    entries.iter().try_for_each(|entry| add(entry, hasher))
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    // In a vendor folder the crate has no such neighbours.
    let folders = ["../reference/src", "../../cpu-variants/formats/src"];
    for folder in folders.into_iter().filter(|folder| Path::new(folder).exists()) {
        println!("cargo::rerun-if-changed={folder}");
        add(Path::new(folder), &mut hasher)?;
    }
    println!("cargo::rustc-env=REFERENCE_SOURCE={:016x}", hasher.finish());
    Ok(())
}
