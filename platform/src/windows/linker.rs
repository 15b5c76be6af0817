//! Working out which libraries a binary would be loaded with.

use object::read::pe::PeFile64;
use object::{LittleEndian as Le, ReadCache};
use std::fs::File;
use std::path::{Path, PathBuf};

/// The files of all that `binary` needs, directly or not, that lie beside it. None of its code runs.
pub fn libraries_of(binary: &Path) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![binary.to_owned()]);
    while let Some(file) = pending.pop() {
        for library in needed(&file).into_iter().flatten().map(|name| binary.with_file_name(name)) {
            if library.is_file() && !found.contains(&library) {
                found.push(library.clone());
                pending.push(library);
            }
        }
    }
    found
}

fn needed(file: &Path) -> Option<Vec<String>> {
    let data = &ReadCache::new(File::open(file).ok()?);
    let table = PeFile64::parse(data).ok()?.import_table().ok()??;
    let names = table.descriptors().ok()?.flatten().filter_map(|entry| table.name(entry.name.get(Le)).ok());
    Some(names.map(|name| String::from_utf8_lossy(name).into_owned()).collect())
}
