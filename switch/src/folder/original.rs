//! What is to become of an original library, judged from the files, any of which may have been damaged or deleted.
//!
//! A kept original is deleted only if a whole library of the host's has taken its place, or the program is gone. Its
//! hash is in the journal and also in a label at the end of our library, so it takes two losses to forget it.

use super::journal::Journal;
use crate::search::{is_base, is_ggml};
use crate::target::{files_in, linked_to};
use crate::{Error, Result, digest};
use fs_err::File;
use ggml_fat_loader::binary::{self, Binary};
use ggml_fat_sys::stand_in;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

const KEPT_SUFFIX: &str = ".before-ggml-fat";
const LABEL: &str = "\nggml-fat label 1; the original's SHA-256: ";
const HASH_LEN: usize = 64;

/// What lies under a backend's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Content {
    Missing,
    /// Anything but a whole backend.
    Damaged,
    Ours,
    Theirs,
}

impl Content {
    pub fn of(file: &Path) -> Self {
        let is_entry =
            |name: &String| name == "ggml_backend_init" || name.starts_with("ggml_backend_") && name.ends_with("_reg");
        match binary::check(file).ok().and_then(|()| Binary::read(file)) {
            _ if file.symlink_metadata().is_err() => Self::Missing,
            Some(whole) if whole.exports.iter().any(|name| name.starts_with("ggml_fat_")) => Self::Ours,
            Some(whole) if whole.exports.iter().any(is_entry) && label(file).is_none() => Self::Theirs,
            _ => Self::Damaged,
        }
    }
}

/// What undoing does about one replaced file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fate {
    /// The file has the original's hash already.
    InPlace,
    /// The kept original has the recorded hash, and goes back.
    Restore,
    /// The kept original is whole and goes back, but there is no hash to check it against.
    Recover,
    /// An upgrade has replaced the file, or the program is gone.
    Stale,
}

pub(super) fn name_of(file: &Path) -> String {
    file.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Where an original is kept. It stays in its folder, from which it finds its own libraries when it is timed.
pub(crate) fn kept(file: &Path) -> PathBuf {
    file.with_file_name(format!(".{}{KEPT_SUFFIX}", name_of(file)))
}

/// The name that a kept original once had.
pub(crate) fn name_before(kept: &str) -> Option<&str> {
    kept.strip_prefix('.')?.strip_suffix(KEPT_SUFFIX).filter(|name| is_ggml(name.as_ref()))
}

/// Our library as it takes an original's place. Loaders ignore what follows a library's last part.
pub(super) fn labelled(mut library: Vec<u8>, original: Option<&str>) -> Vec<u8> {
    library.extend(format!("{LABEL}{:-<HASH_LEN$}", original.unwrap_or("unknown")).bytes());
    library
}

/// What a file's label says, which is a hash unless there was no original.
fn label(file: &Path) -> Option<String> {
    let (mut file, mut text) = (File::open(file.is_file().then_some(file)?).ok()?, String::new());
    file.seek(SeekFrom::End(-((LABEL.len() + HASH_LEN) as i64))).and_then(|_| file.read_to_string(&mut text)).ok()?;
    text.strip_prefix(LABEL).map(String::from)
}

/// Whether `use` put this file in an original's place. Our library has no label in a program that was built with it.
pub(crate) fn is_replacement(file: &Path) -> bool {
    label(file).is_some() || is_hollow(file)
}

/// Whether a file is the stand-in of an earlier release, which has no label, and needs a folder of variants.
pub(super) fn is_hollow(file: &Path) -> bool {
    is_stand_in(file) && !binary::exports(file, "ggml_fat_api")
}

/// Most libraries of the host's show by their header that they are not, and their many symbols are then not read.
fn is_stand_in(file: &Path) -> bool {
    !is_base(file)
        && !binary::needed(file).iter().any(|name| is_ggml(name.as_ref()))
        && binary::exports(file, stand_in::MARKER)
}

/// The hashes that the file's original is recorded to have.
pub(super) fn recorded(file: &Path, journal: &Journal) -> Vec<String> {
    let all = journal.replaced.get(&name_of(file)).cloned().into_iter().chain(label(file));
    all.filter(|hash| hash.len() == HASH_LEN && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).collect()
}

pub(super) fn fate(file: &Path, journal: &Journal) -> Result<Fate> {
    let (kept, recorded) = (kept(file), recorded(file, journal));
    // What cannot be read must not be taken for damaged.
    [file, &kept].into_iter().filter(|it| it.is_file()).try_for_each(|it| File::open(it).map(drop))?;
    let is_original = |it: &Path| {
        digest::of_file(it).is_some_and(|hash| recorded.contains(&hash)) && Content::of(it) != Content::Ours
    };
    Ok(match Content::of(file) {
        _ if is_original(file) => Fate::InPlace,
        Content::Theirs => Fate::Stale,
        Content::Missing
            if is_abandoned(&file.with_file_name(""), journal) && !finds_its_base(&kept) || has_successor(file) =>
        {
            Fate::Stale
        }
        _ if is_original(&kept) => Fate::Restore,
        // A link leads to whatever its store holds now.
        _ if (recorded.is_empty() || kept.is_symlink()) && Content::of(&kept) == Content::Theirs => Fate::Recover,
        _ if kept.symlink_metadata().is_ok() => return Err(Error::ChangedOriginal(kept)),
        _ => return Err(Error::NoOriginal(file.into())),
    })
}

fn finds_its_base(library: &Path) -> bool {
    library.is_file() && linked_to(library).iter().any(|file| is_base(file))
}

/// Whether no library of the host's ggml is left.
pub(super) fn is_abandoned(folder: &Path, journal: &Journal) -> bool {
    let is_hosts = |file: &PathBuf| is_ggml(file) && file.exists() && !is_stand_in(file);
    !files_in(folder).iter().any(is_hosts) && !journal.base.as_ref().is_some_and(|base| base.exists())
}

/// Whether an upgrade has brought the missing `file` under another name, and nothing still needs the old one.
fn has_successor(file: &Path) -> bool {
    let (neighbours, old) = (files_in(&file.with_file_name("")), kept(file));
    let neighbours: Vec<_> =
        neighbours.iter().filter(|it| is_ggml(it)).filter_map(|it| Some((it, Binary::header(it)?))).collect();
    let name = Binary::header(&old).and_then(|old| old.own_name).unwrap_or_else(|| name_of(file));
    let is_offered =
        neighbours.iter().any(|(it, header)| it.ends_with(&name) || header.own_name.as_ref() == Some(&name));
    let is_missed = !is_offered && neighbours.iter().any(|(_, header)| header.needed.contains(&name));
    let kind = if stand_in::is_backend(file, "blas") { "blas" } else { "cpu" };
    // The successor may have been switched already.
    let mut rivals =
        neighbours.iter().filter(|(it, _)| stand_in::is_backend(it, kind)).flat_map(|&(it, _)| [it.clone(), kept(it)]);
    !is_missed && rivals.any(|it| Content::of(&it) == Content::Theirs && digest::of_file(&it) != digest::of_file(&old))
}
