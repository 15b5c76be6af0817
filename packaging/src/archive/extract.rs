//! Extracting an archive that may be hostile.
//!
//! Links are checked against the whole list of entries and made last, so nothing is ever written through one.

use super::Limits;
use super::read::{self, Entry, Kind, MAX_PATH, Visitor, damaged, unreadable};
use crate::digest::{self, Side};
use crate::error::{error, fail};
use crate::{Event, Manifest, Progress, Result, Sha256, text, tree};
use fs_err::{self as fs, File};
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::target::System;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

/// Linux gives up after this many links too.
const MAX_LINK_HOPS: u32 = 40;

#[derive(Clone, Debug)]
pub enum Content {
    File { size: u64, mode: u32, sha256: Sha256 },
    Link(String),
}

pub struct Extracted {
    /// The folder extracted into, or the archive's wrapper folder in it.
    pub root: PathBuf,
    /// By path from `root`.
    pub files: BTreeMap<String, Content>,
    pub is_zip: bool,
}

pub struct Extraction<'a> {
    pub limits: Limits,
    /// Paths and links that this system cannot have are refused.
    pub system: System,
    pub progress: Progress<'a>,
    /// Sees the first manifest as soon as it is met, and may refuse the archive.
    pub accept: &'a dyn Fn(&Manifest) -> Result<()>,
}

impl Extraction<'_> {
    /// Extracts into an empty folder, which the caller removes on failure.
    pub fn run(&self, archive: &File, into: &Path) -> Result<Extracted> {
        let (files, folders, folded) = Default::default();
        let (entries, bytes, total) = (0, 0, None);
        let mut writer =
            Writer { job: self, into, files, folders, folded, entries, bytes, total, has_met_manifest: false };
        let is_zip = read::visit(archive, self.limits, &mut writer)?;
        let Writer { mut files, folders, .. } = writer;
        if files.is_empty() {
            fail!(Archive, "the archive holds no files");
        }
        for folder in folders.iter().map(String::as_str).chain([""]) {
            tree::set_mode(&into.join(folder), 0o755)?;
        }
        let mut root = into.to_owned();
        if let Some(wrapper) = wrapper(&files) {
            root.push(&wrapper);
            files.retain(|path, _| !is_litter(path));
            files = files.into_iter().map(|(path, content)| (path[wrapper.len() + 1..].to_owned(), content)).collect();
        }
        for (path, content) in &files {
            if let Content::Link(target) = content {
                if resolve(&files, Vec::new(), path, &mut 0).is_none() {
                    fail!(Archive, "the link {path:?} leads to {target:?}, which leaves the folder or loops");
                }
                ggml_fat_platform::files::symlink(target.as_ref(), &root.join(path))
                    .map_err(cannot("create", &root.join(path)))?;
            }
        }
        Ok(Extracted { root, files, is_zip })
    }
}

/// What the Finder and macOS's tar leave beside a folder.
fn is_litter(path: &str) -> bool {
    path == ".DS_Store" || path.starts_with("._") && !path.contains('/')
}

/// The one folder that holds everything, unless its name is part of a layout.
fn wrapper(files: &BTreeMap<String, Content>) -> Option<String> {
    let mut paths = files.keys().filter(|path| !is_litter(path));
    let (top, _) = paths.next()?.split_once('/')?;
    let holds_all = paths.all(|path| path.split_once('/').is_some_and(|(first, _)| first == top));
    let is_layout =
        ["bin", "lib", "lib64"].contains(&top) && !files.contains_key(&tree::join(top, Manifest::FILE_NAME));
    (holds_all && !is_layout).then(|| top.to_owned())
}

/// Follows `path` from the folder `at` as the kernel would. `None` if it leaves the root or loops.
fn resolve<'a>(
    files: &'a BTreeMap<String, Content>,
    mut at: Vec<&'a str>,
    path: &'a str,
    hops: &mut u32,
) -> Option<Vec<&'a str>> {
    if path.is_empty() || path.starts_with('/') || *hops > MAX_LINK_HOPS {
        return None;
    }
    for part in path.split('/').filter(|part| !matches!(*part, "" | ".")) {
        if part == ".." {
            at.pop()?;
        } else if let Some(Content::Link(target)) = files.get(&tree::join(&at.join("/"), part)) {
            *hops += 1;
            at = resolve(files, at, target, hops)?;
        } else {
            at.push(part);
        }
    }
    Some(at)
}

fn safe_path(name: &str) -> Result<String> {
    if name.len() > MAX_PATH {
        fail!(Limit, "the path {name:.60}... is longer than {MAX_PATH} bytes");
    }
    if name.contains(char::is_control) {
        fail!(Archive, "the path {name:?} holds a control character");
    }
    let climbs = name.starts_with('/') || name.split('/').any(|part| part == "..");
    tree::normalise(name).filter(|_| !climbs).ok_or_else(|| error!(Archive, "the path {name:?} leaves the folder"))
}

struct Writer<'a> {
    job: &'a Extraction<'a>,
    into: &'a Path,
    files: BTreeMap<String, Content>,
    folders: BTreeSet<String>,
    /// All those paths, as the system compares them.
    folded: BTreeSet<String>,
    entries: u64,
    bytes: u64,
    total: Option<u64>,
    has_met_manifest: bool,
}

impl Writer<'_> {
    fn within_limits(&self, entries: u64, bytes: u64) -> Result<()> {
        let limits = self.job.limits;
        if entries > limits.entries {
            fail!(Limit, "the archive holds more than the limit of {} entries", limits.entries);
        }
        if bytes > limits.bytes {
            fail!(Limit, "the archive unpacks to more than the limit of {} bytes", limits.bytes);
        }
        Ok(())
    }

    /// Takes a path that is new.
    fn claim(&mut self, path: &str) -> Result<()> {
        if let Some(fault) = self.job.system.path_fault(path) {
            fail!(Archive, "the path {path:?} {fault}");
        }
        if !self.folded.insert(self.job.system.fold(path)) {
            fail!(Archive, "the path {path:?} differs from another only by case, so Windows takes the two for one");
        }
        Ok(())
    }

    fn make_folder(&mut self, path: &str) -> Result<()> {
        if path.is_empty() || self.folders.contains(path) {
            return Ok(());
        }
        self.make_folder(tree::folder(path))?;
        if self.files.contains_key(path) {
            fail!(Archive, "{path:?} is both a folder and a file or link");
        }
        self.claim(path)?;
        self.folders.insert(path.to_owned());
        self.within_limits((self.folders.len() + self.files.len()) as u64, 0)?;
        Ok(fs::create_dir(self.into.join(path))?)
    }

    fn write_file(&mut self, path: &str, entry: &mut Entry) -> Result<Content> {
        let is_manifest = tree::file_name(path) == Manifest::FILE_NAME && path.matches('/').count() <= 1;
        if is_manifest && entry.size > text::MAX_BYTES {
            fail!(Limit, "{path} is larger than the limit of {} MiB", text::MAX_BYTES >> 20);
        }
        let to = self.into.join(path);
        let mut file = File::create_new(&to)?;
        let mut report = |done| (self.job.progress)(Event::Progress { done: self.bytes + done, total: self.total });
        let (sha256, size) =
            match digest::copy(&mut entry.data.take(entry.size.saturating_add(1)), &mut file, &mut report) {
                Ok(copied) => copied,
                Err(Side::Read(cause)) => return Err(unreadable(cause).within(path)),
                Err(Side::Write(cause)) => return Err(cause.into()),
            };
        if size != entry.size {
            return Err(damaged(format_args!("{path} is not the {} bytes that it claims", entry.size)));
        }
        if is_manifest && !std::mem::replace(&mut self.has_met_manifest, true) {
            (self.job.accept)(&Manifest::read(&to, path, self.job.limits)?)?;
        }
        let mode = if entry.mode.is_some_and(|mode| mode & 0o111 != 0) { 0o755 } else { 0o644 };
        tree::set_mode(&to, mode)?;
        Ok(Content::File { size, mode, sha256 })
    }

    /// A hard link becomes a copy, so that each path has a mode of its own.
    fn copy_file(&mut self, path: &str, target: &str) -> Result<Content> {
        let target = safe_path(target)?;
        let Some(content @ &Content::File { size, .. }) = self.files.get(&target) else {
            fail!(Archive, "the hard link {path:?} leads to {target:?}, which is not an earlier file");
        };
        self.bytes += size;
        self.within_limits(0, self.bytes)?;
        fs::copy(self.into.join(&target), self.into.join(path))?;
        Ok(content.clone())
    }
}

impl Visitor for Writer<'_> {
    fn totals(&mut self, entries: u64, bytes: u64) -> Result<()> {
        self.total = Some(bytes);
        self.within_limits(entries, bytes)
    }

    fn entry(&mut self, mut entry: Entry) -> Result<()> {
        self.entries += 1;
        let size = entry.size;
        self.within_limits(self.entries, self.bytes.saturating_add(size))?;
        let path = safe_path(&entry.name)?;
        // The Finder adds this folder beside the wrapper.
        if path.split('/').next() == Some("__MACOSX") {
            return Ok(());
        }
        if matches!(entry.kind, Kind::Folder) {
            return self.make_folder(&path);
        }
        if path.is_empty() || self.files.contains_key(&path) || self.folders.contains(&path) {
            fail!(Archive, "the archive holds duplicate entries for {path:?}");
        }
        self.make_folder(tree::folder(&path))?;
        self.claim(&path)?;
        let content = match &entry.kind {
            Kind::Symlink(_) if self.job.system == System::Windows => {
                fail!(Archive, "{path:?} is a link, which Windows lets only some users make")
            }
            Kind::Symlink(target) if target.len() > MAX_PATH => {
                fail!(Limit, "the target of {path:?} is longer than {MAX_PATH} bytes")
            }
            Kind::Symlink(target) => Content::Link(target.clone()),
            Kind::HardLink(target) => self.copy_file(&path, target)?,
            _ => self.write_file(&path, &mut entry)?,
        };
        self.bytes += size;
        self.files.insert(path, content);
        Ok(())
    }
}
