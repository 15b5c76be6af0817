//! Removing what is no longer used.

use super::{Area, Cache, Package};
use crate::install::Memo;
use crate::{Result, Sha256, tree};
use fs_err as fs;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::in_use;
use std::path::Path;
use std::time::Duration;

/// What [`Cache::prune`] spares, beyond what is pinned or mapped by a running process.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PruneOptions {
    /// Spare what was used within this time. The default is 30 days.
    pub keep: Duration,
    /// Remove even the newest package of each source. Without it, a program that is seldom started still starts offline.
    pub including_newest: bool,
    /// Only report.
    pub dry_run: bool,
}

impl Default for PruneOptions {
    fn default() -> Self {
        Self { keep: Duration::from_hours(30 * 24), including_newest: false, dry_run: false }
    }
}

/// What pruning did with a package.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Pruned {
    /// The package.
    #[serde(flatten)]
    pub package: Package,
    /// Why it was spared; `None` if it was removed.
    pub spared: Option<Spared>,
}

/// Why pruning left a package. As text it is the words that the variant's name spells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(into = "String")]
#[non_exhaustive]
pub enum Spared {
    /// An installer holds its lock.
    BeingInstalled,
    /// It has a pin.
    Pinned,
    /// A process has one of its files mapped.
    InUse,
    /// It was asked for within [`PruneOptions::keep`].
    RecentlyUsed,
    /// It is the last that some path or URL gave.
    NewestOfItsSource,
}

impl From<Spared> for String {
    fn from(why: Spared) -> Self {
        match why {
            Spared::BeingInstalled => "being installed",
            Spared::Pinned => "pinned",
            Spared::InUse => "in use",
            Spared::RecentlyUsed => "recently used",
            Spared::NewestOfItsSource => "newest of its source",
        }
        .into()
    }
}

/// The key of the lock that guards a name in the cache.
fn lock_key(name: &str) -> Option<Sha256> {
    name.get(..64)?.parse().ok()
}

fn is_recent(path: &Path, keep: Duration) -> bool {
    let modified = fs::symlink_metadata(path).and_then(|metadata| metadata.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() < keep)
}

fn is_mapped(folder: &Path) -> Result<bool> {
    let Ok(folder) = folder.canonicalize() else { return Ok(false) };
    Ok(in_use::mapped_files().map_err(cannot("find who uses", &folder))?.iter().any(|file| file.starts_with(&folder)))
}

impl Cache {
    /// Removes unused packages with their downloads, and what killed installers left behind.
    pub fn prune(&self, options: &PruneOptions) -> Result<Vec<Pruned>> {
        let memo = |name: String| self.load::<Memo>(Area::Sources, &name).filter(|_| !options.including_newest);
        let newest: Vec<_> = self.names(Area::Sources)?.into_iter().filter_map(memo).map(|memo| memo.sha256).collect();
        let mut results = Vec::new();
        for package in self.list()? {
            let lock = self.try_lock(package.sha256)?;
            let record = self.path(Area::Records, &package.id);
            let spared = if lock.is_none() {
                Some(Spared::BeingInstalled)
            } else if self.path(Area::Pins, &package.id).exists() {
                Some(Spared::Pinned)
            } else if is_mapped(&package.folder)? {
                Some(Spared::InUse)
            } else if is_recent(&record, options.keep) {
                Some(Spared::RecentlyUsed)
            } else {
                newest.contains(&package.sha256).then_some(Spared::NewestOfItsSource)
            };
            if spared.is_none() && !options.dry_run {
                // Without its record, a half-removed folder does not count as installed.
                tree::remove(&record)?;
                self.discard(&package.id)?;
            }
            results.push(Pruned { package, spared });
        }
        if !options.dry_run {
            self.sweep(options.keep)?;
        }
        Ok(results)
    }

    /// Removes a package's folder, by way of staging so that its path is never half there. Where a running program's
    /// files cannot be removed, they stay in staging for a later prune.
    pub(crate) fn discard(&self, id: &str) -> Result<()> {
        let folder = self.path(Area::Packages, id);
        if !folder.is_dir() {
            return tree::remove(&folder);
        }
        let mut names = (0..u32::MAX).map(|count| self.path(Area::Staging, &format!("{id}.old{count}")));
        let trash = names.find(|trash| !trash.exists()).unwrap_or_default();
        tree::create_parent(&trash)?;
        tree::move_folder(&folder, &trash)?;
        if in_use::is_held(&trash) { Ok(()) } else { tree::remove(&trash) }
    }

    fn sweep(&self, keep: Duration) -> Result<()> {
        for area in [Area::Staging, Area::Packages, Area::Archives, Area::Downloads, Area::Sources] {
            for name in self.names(area)? {
                let Some(key) = lock_key(&name) else { continue };
                let Some(_lock) = self.try_lock(key)? else { continue };
                let path = self.path(area, &name);
                let wanted = match area {
                    Area::Packages => self.record(&name).is_some() || is_mapped(&path)?,
                    Area::Archives => self.has_installed(key)?,
                    Area::Downloads => is_recent(&path, keep),
                    Area::Sources => match self.load::<Memo>(area, &name) {
                        Some(memo) => self.has_installed(memo.sha256)?,
                        None => false,
                    },
                    _ => in_use::is_held(&path),
                };
                if !wanted {
                    tree::remove(&path)?;
                }
            }
        }
        Ok(())
    }
}
