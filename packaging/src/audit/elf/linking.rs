//! Whether the dynamic linker will find each needed library, and only where it should.

use crate::audit::{Audit, Binaries, Check, variant_tier};
use crate::tree::{self, Globs};
use ggml_fat_tiers::Arch;
use std::collections::{BTreeSet, VecDeque};

/// What comes with glibc, and the unwinder that every system has beside it.
const SYSTEM: &[&str] = &[
    Arch::Aarch64.linker(),
    Arch::X86_64.linker(),
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libmvec.so.1",
    "libpthread.so.0",
    "libresolv.so.2",
    "librt.so.1",
    "libutil.so.1",
];
/// Apps may count on this too; our variants may not.
const CXX_RUNTIME: &str = "libstdc++.so.6";

fn after_origin(entry: &str) -> Option<&str> {
    ["$ORIGIN", "${ORIGIN}"].iter().find_map(|origin| entry.strip_prefix(origin))
}

/// The folders of the package that a binary's run path names.
fn search_folders(binaries: &Binaries, path: &str) -> Vec<String> {
    let folder = |entry: &String| tree::normalise(&format!("{}/{}", tree::folder(path), after_origin(entry)?));
    binaries.files[path].run_path.iter().filter_map(folder).collect()
}

pub fn check(audit: &mut Audit, binaries: &Binaries, left_out: &Globs) {
    let required = binaries.required();
    for (path, binary) in &binaries.files {
        let mut notes = audit.about(path);
        for entry in binary.run_path.iter().filter(|entry| after_origin(entry).is_none()) {
            let fault = match entry.as_str() {
                "" => "an empty entry, so it loads libraries from the working directory".into(),
                _ if entry.starts_with('/') => format!("{entry}, a folder of the machine that built it"),
                _ => format!("{entry}, which is relative to the working directory"),
            };
            notes.warning(Check::RunPath, format!("its run path {:?} has {fault}", binary.run_path.join(":")));
        }
        for name in binary.needed.iter().filter(|name| !SYSTEM.contains(&name.as_str())) {
            if binary.is_ours() && variant_tier(path).is_some() {
                notes.error(Check::Needed, format!("needs {name}, but a variant may need only glibc and libgcc_s"));
            } else if name != CXX_RUNTIME && !left_out.matches(name) && binaries.named(name).next().is_none() {
                notes.missing(name, required.contains(path));
            }
        }
    }
    for root in binaries.roots() {
        check_search(audit, binaries, root);
    }
}

/// Loads `root` as glibc would, breadth first, and reports the libraries that are in the package but out of reach.
fn check_search(audit: &mut Audit, binaries: &Binaries, root: &String) {
    let is_backend = binaries.files[root].exports.contains("ggml_backend_init");
    let (mut asked, mut pending) = (BTreeSet::new(), VecDeque::from([(root, Vec::new())]));
    while let Some((path, mut inherited)) = pending.pop_front() {
        let (binary, mut folders) = (&binaries.files[path], search_folders(binaries, path));
        if binary.run_path_is_inherited {
            folders.append(&mut inherited);
            inherited.clone_from(&folders);
        }
        for name in binary.needed.iter().filter(|name| asked.insert(name.as_str())) {
            if let Some((found, _)) = folders.iter().find_map(|folder| binaries.at(&tree::join(folder, name))) {
                pending.push_back((found, inherited.clone()));
            } else if let Some(elsewhere) = binaries.named(name).next() {
                let fault = format!("needs {name}, but no $ORIGIN run path leads to {elsewhere}");
                if binaries.files[root].is_program {
                    audit.about(path).error(Check::RunPath, fault);
                } else if !(is_backend && binaries.files[elsewhere].exports.contains("ggml_init")) {
                    // A backend is opened by ggml, which is then loaded already.
                    audit.about(path).warning(Check::RunPath, format!("{fault}, so that must be loaded first"));
                }
            }
        }
    }
}
