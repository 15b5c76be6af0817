//! Finding out which archive a path or a URL stands for, as cheaply as is safe.

use super::http::{self, Validators};
use super::{Job, open};
use crate::cache::Area;
use crate::error::{IoContext, fail};
use crate::progress::{step, warn};
use crate::{Error, ErrorKind, PublicKey, Result, Sha256, os, text, tree};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// A file that changed more recently than this may change again within one tick of its clock, unnoticed.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// What a source held when it was last read.
#[derive(Serialize, Deserialize)]
pub struct Memo {
    pub sha256: Sha256,
    #[serde(default)]
    fingerprint: Option<String>,
    #[serde(flatten)]
    validators: Validators,
}

pub(super) struct Source<'a> {
    job: Job<'a>,
    place: Place,
    /// Names its memo, its download and the lock on both.
    key: Sha256,
    /// The archive, once hashed, and its fingerprint from before.
    hashed: Option<(File, String)>,
}

enum Place {
    Path(PathBuf),
    Url(String),
}

impl Place {
    fn new(text: &str) -> Result<Self> {
        let text = if Path::new(text).exists() { text } else { text.trim() };
        let scheme = text.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
        match scheme.map(|(scheme, rest)| (scheme.to_ascii_lowercase(), rest)) {
            None => Ok(Self::Path(text.into())),
            Some((scheme, rest)) if scheme == "file" => {
                Ok(Self::Path(percent_encoding::percent_decode_str(rest).decode_utf8_lossy().into_owned().into()))
            }
            Some((scheme, rest)) if scheme == "http" || scheme == "https" => {
                Ok(Self::Url(format!("{scheme}://{rest}")))
            }
            Some((scheme, _)) => fail!(Config, "{scheme}:// is not supported; give a path or an HTTP(S) URL"),
        }
    }

    fn with_suffix(&self, suffix: &str) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.with_added_extension(suffix)),
            Self::Url(url) => {
                let (path, query) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
                Self::Url(format!("{path}.{suffix}{query}"))
            }
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => path.display().fmt(f),
            Self::Url(url) => f.write_str(&http::redact(url)),
        }
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.place.fmt(f)
    }
}

impl<'a> Source<'a> {
    pub fn new(text: &str, job: Job<'a>) -> Result<Self> {
        let place = Place::new(text)?;
        let key = match &place {
            Place::Url(url) => Sha256::of(url),
            Place::Path(path) => {
                Sha256::of(std::path::absolute(path).cannot("find", path)?.as_os_str().as_encoded_bytes())
            }
        };
        Ok(Self { job, place, key, hashed: None })
    }

    pub fn file_name(&self) -> String {
        tree::file_name(&self.to_string()).to_owned()
    }

    /// The archive's hash. A pinned URL is not contacted.
    pub fn identify(&mut self) -> Result<Sha256> {
        match (&self.place, self.job.options.sha256) {
            (Place::Url(_), Some(pinned)) => Ok(pinned),
            (Place::Url(url), None) => self.revalidate(&url.clone()),
            (Place::Path(path), Some(pinned)) if !path.exists() => Ok(pinned),
            (Place::Path(path), pinned) => {
                let path = path.clone();
                let found = self.identify_file(&path)?;
                let beside = path.with_added_extension("sha256");
                if let Some(pinned) = pinned {
                    self.expect(found, pinned, "the pinned hash")?;
                } else if beside.exists() {
                    let stated = text::read(&beside)?.parse().map_err(|error: Error| error.within(beside.display()))?;
                    self.expect(found, stated, &format!("the hash in {}", beside.display()))?;
                }
                Ok(found)
            }
        }
    }

    /// The archive, checked against `sha256`. The caller holds the lock for that hash.
    pub fn open(&mut self, sha256: Sha256) -> Result<File> {
        if self.hashed.is_none() {
            match &self.place {
                Place::Path(path) => {
                    let found = self.hash(&path.clone())?;
                    self.expect(found, sha256, "the expected hash")?;
                }
                Place::Url(url) => self.obtain(&url.clone(), sha256)?,
            }
        }
        let (file, _) = self.hashed.as_ref().expect("both arms hash the archive");
        file.try_clone().cannot("open", Path::new(&self.to_string()))
    }

    /// Fails if the archive was written to after it was hashed.
    pub fn check_unchanged(&self, archive: &File) -> Result<()> {
        let now = archive.metadata().ok().map(|metadata| os::fingerprint(&metadata));
        if matches!(self.place, Place::Path(_)) && self.hashed.as_ref().map(|(_, before)| before) != now.as_ref() {
            fail!(Hash, "the file changed while it was being installed");
        }
        Ok(())
    }

    pub fn verify_signature(&self, key: &PublicKey, archive: &File) -> Result<()> {
        let place = match &self.job.options.signature {
            Some(text) => Place::new(text)?,
            None => self.place.with_suffix("minisig"),
        };
        let signature = match &place {
            Place::Path(path) => text::read(path),
            Place::Url(url) => self.job.fetch_text(url),
        };
        let signature = signature.map_err(|cause| Error::new(ErrorKind::Signature, cause).within("no signature"))?;
        key.verify(archive, &signature).map_err(|error| error.within(place))
    }

    fn expect(&self, found: Sha256, expected: Sha256, what: &str) -> Result<()> {
        if found != expected {
            fail!(Hash, "{self} has the SHA-256 {found}, but {what} is {expected}");
        }
        Ok(())
    }

    fn hash(&mut self, path: &Path) -> Result<Sha256> {
        let (mut file, metadata) = open(path)?;
        if metadata.len() > self.job.options.limits.bytes {
            fail!(Limit, "{self} is larger than the limit of {} bytes", self.job.options.limits.bytes);
        }
        step(self.job.progress, "verify", format!("Hashing {}", self.file_name()));
        let found = Sha256::of_reader(&mut file).cannot("read", path)?;
        self.hashed = Some((file, os::fingerprint(&metadata)));
        Ok(found)
    }

    fn memo(&self) -> Option<Memo> {
        self.job.cache.load(Area::Sources, &self.key.to_string())
    }

    fn identify_file(&mut self, path: &Path) -> Result<Sha256> {
        let metadata = fs::metadata(path).cannot("open", path)?;
        if !metadata.is_file() {
            fail!(Archive, "{self} is not a file; give an archive");
        }
        let fingerprint = Some(os::fingerprint(&metadata));
        if let Some(memo) = self.memo().filter(|memo| memo.fingerprint == fingerprint) {
            return Ok(memo.sha256);
        }
        let settled = os::changed(&metadata).elapsed().is_ok_and(|age| age > SETTLING_TIME);
        let sha256 = self.hash(path)?;
        if settled && let Ok(_lock) = self.job.cache.lock(self.key, &|| {}) {
            // The memo only saves time.
            let memo = Memo { sha256, fingerprint, validators: Validators::default() };
            self.job.cache.store(Area::Sources, &self.key.to_string(), &memo).ok();
        }
        Ok(sha256)
    }

    /// Asks the server whether an unpinned URL still holds what it did, and downloads it if not.
    fn revalidate(&mut self, url: &str) -> Result<Sha256> {
        let (cache, name) = (self.job.cache, self.key.to_string());
        if self.job.options.offline {
            let Some(memo) = self.memo() else { fail!(Network, "{self} is not in the cache, and we are offline") };
            return Ok(memo.sha256);
        }
        let _lock = self.job.lock(self.key)?;
        let memo = self.memo();
        match (self.job.download(url, self.key, memo.as_ref().map(|memo| &memo.validators)), memo) {
            (Ok(Some((file, validators))), _) => {
                let sha256 = self.hash(&file)?;
                self.keep(&file, sha256)?;
                cache.store(Area::Sources, &name, &Memo { sha256, fingerprint: None, validators })?;
                Ok(sha256)
            }
            (Ok(None), Some(memo)) => Ok(memo.sha256),
            (Err(error), Some(memo)) if error.kind() == ErrorKind::Network => {
                warn(self.job.progress, format!("{error}; using the cached copy"));
                Ok(memo.sha256)
            }
            (Ok(None), None) => fail!(Network, "{self}: the server said \"not modified\" without being asked"),
            (Err(error), _) => Err(error),
        }
    }

    /// Hashes the cached archive, or else a new download of it.
    fn obtain(&mut self, url: &str, sha256: Sha256) -> Result<()> {
        let cached = self.job.cache.path(Area::Archives, &sha256.to_string());
        if cached.exists() && self.hash(&cached)? == sha256 {
            return Ok(());
        }
        let _lock = self.job.lock(self.key)?;
        // A download that was resumed may have been spliced from two versions, so it gets a second, whole try.
        let mut tries = if self.job.cache.path(Area::Downloads, &self.key.to_string()).exists() { 2 } else { 1 };
        loop {
            let Some((file, _)) = self.job.download(url, self.key, None)? else {
                fail!(Network, "{self}: the server said \"not modified\" without being asked");
            };
            let found = self.hash(&file)?;
            if found == sha256 {
                return self.keep(&file, sha256);
            }
            tree::remove(&file)?;
            tries -= 1;
            if tries == 0 {
                return self.expect(found, sha256, "the expected hash");
            }
        }
    }

    /// Keeps a download, so that repairs and `only_best` need no network.
    fn keep(&self, file: &Path, sha256: Sha256) -> Result<()> {
        let to = self.job.cache.path(Area::Archives, &sha256.to_string());
        tree::create_parent(&to)?;
        fs::rename(file, &to).cannot("create", &to)
    }
}
