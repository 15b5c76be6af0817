//! The folder that packages are installed into. `docs/installing.md` gives its layout.
//!
//! A package counts as installed only if it has a record and its folder matches it. Folders arrive by one rename, so
//! a process killed at any moment leaves a whole package or none.

mod lock;
mod prune;
mod record;

pub use prune::{PruneOptions, Pruned, Spared};
pub use record::Damage;
pub(crate) use record::{Depth, Record, RecordedFile};

use crate::error::{error, fail};
use crate::{Result, Sha256, tree};
use fs_err::{self as fs, File};
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

/// A cache of installed packages.
#[derive(Clone, Debug)]
pub struct Cache {
    root: PathBuf,
}

/// A package in a cache.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Package {
    /// The folder's name: the archive's SHA-256, and the tier if only the best was kept.
    pub id: String,
    /// Where its files are.
    pub folder: PathBuf,
    /// The archive's SHA-256.
    pub sha256: Sha256,
    /// The name and version in its manifest, or else the archive's file name.
    pub name: String,
    /// Its files' size.
    pub bytes: u64,
    /// Whether pruning must spare it.
    pub pinned: bool,
    /// When it was last installed or asked for, in seconds since 1970.
    pub last_used: u64,
}

/// A subfolder of the cache.
#[derive(Clone, Copy)]
pub(crate) enum Area {
    Packages,
    Records,
    Pins,
    Archives,
    Sources,
    Downloads,
    Staging,
    Locks,
}

impl Cache {
    /// The cache in `folder`, which is made when something is installed.
    pub fn new(folder: &Path) -> Result<Self> {
        Ok(Self { root: std::path::absolute(folder).map_err(cannot("find", folder))?.join("v1") })
    }

    /// The user's own: `ggml-fat` in `$XDG_CACHE_HOME`, `~/.cache` or `%LOCALAPPDATA%`.
    pub fn user() -> Result<Self> {
        Self::new(&Self::user_folder()?)
    }

    pub(crate) fn user_folder() -> Result<PathBuf> {
        let home = files::cache_home().ok_or_else(|| error!(Config, "there is no home folder; name a cache folder"))?;
        Ok(home.join("ggml-fat"))
    }

    /// The installed packages, most recently used first.
    pub fn list(&self) -> Result<Vec<Package>> {
        let ids = self.names(Area::Records)?;
        let mut packages: Vec<_> = ids.iter().filter_map(|id| Some(self.package(id, &self.record(id)?))).collect();
        packages.sort_by_key(|package| std::cmp::Reverse(package.last_used));
        Ok(packages)
    }

    /// Hashes every file of every package, and returns what is wrong with each. The next install repairs it.
    pub fn verify(&self) -> Result<Vec<(Package, Vec<Damage>)>> {
        let mut results = Vec::new();
        for package in self.list()? {
            // A read-only cache has no locks, and no writers to wait for.
            let lock = self.lock(package.sha256, Self::LOCK_TIMEOUT, &|_| {}).ok();
            let Some(mut record) = self.record(&package.id) else { continue };
            let damage = record.compare(&package.folder, Depth::Content)?;
            if lock.is_some() && record.damaged == damage.is_empty() {
                record.damaged = !damage.is_empty();
                self.store(Area::Records, &package.id, &record)?;
            }
            results.push((package, damage));
        }
        Ok(results)
    }

    /// Pins or unpins the package that has this folder, or whose id starts so.
    pub fn set_pinned(&self, package: &str, pinned: bool) -> Result<()> {
        let start = Path::new(package.trim()).file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        let mut ids = self.names(Area::Records)?;
        let exact = ids.contains(&start);
        ids.retain(|id| if exact { *id == start } else { id.starts_with(&start) });
        match &ids[..] {
            [id] if pinned => self.pin(id),
            [id] => tree::remove(&self.path(Area::Pins, id)),
            _ => fail!(Config, "{package} names {} packages in {}, not one", ids.len(), self.root.display()),
        }
    }

    pub(crate) fn pin(&self, id: &str) -> Result<()> {
        let pin = self.path(Area::Pins, id);
        tree::create_parent(&pin)?;
        Ok(File::create(&pin).map(drop)?)
    }

    pub(crate) fn path(&self, area: Area, name: &str) -> PathBuf {
        let area = match area {
            Area::Packages => "packages",
            Area::Records => "records",
            Area::Pins => "pins",
            Area::Archives => "archives",
            Area::Sources => "sources",
            Area::Downloads => "downloads",
            Area::Staging => "staging",
            Area::Locks => "locks",
        };
        self.root.join(area).join(name)
    }

    /// The names in an area, sorted.
    pub(crate) fn names(&self, area: Area) -> Result<Vec<String>> {
        let folder = self.path(area, "");
        let entries = match fs::read_dir(&folder) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut names: Vec<_> = entries.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect();
        names.sort();
        Ok(names)
    }

    pub(crate) fn record(&self, id: &str) -> Option<Record> {
        self.load(Area::Records, id)
    }

    /// Whether any package was installed from this archive.
    pub(crate) fn has_installed(&self, archive: Sha256) -> Result<bool> {
        let archive = archive.to_string();
        Ok(self.names(Area::Records)?.iter().any(|id| id.starts_with(&archive)))
    }

    pub(crate) fn package(&self, id: &str, record: &Record) -> Package {
        let used = fs::metadata(self.path(Area::Records, id)).and_then(|metadata| metadata.modified());
        Package {
            id: id.to_owned(),
            folder: self.path(Area::Packages, id),
            sha256: record.archive,
            name: record.name.clone(),
            bytes: record.bytes(),
            pinned: self.path(Area::Pins, id).exists(),
            last_used: used
                .ok()
                .and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok())
                .map_or(0, |t| t.as_secs()),
        }
    }

    /// Reads one of the cache's JSON files. One that is damaged counts as absent.
    pub(crate) fn load<T: DeserializeOwned>(&self, area: Area, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(area, name)).ok()?).ok()
    }

    /// Replaces one of the cache's JSON files in one step. The caller holds the lock for `name`.
    pub(crate) fn store(&self, area: Area, name: &str, value: &impl Serialize) -> Result<()> {
        let (draft, path) = (self.path(Area::Staging, &format!("{name}.json")), self.path(area, name));
        tree::create_parent(&draft)?;
        tree::create_parent(&path)?;
        let json = serde_json::to_vec(value).expect("the cache's files have only text keys");
        File::create(&draft).and_then(|mut file| file.write_all(&json))?;
        tree::rename(&draft, &path)
    }
}
