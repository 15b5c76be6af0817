//! Finding out which archive a path or a URL stands for, as cheaply as is safe.

use super::http::{self, Validators};
use super::{Job, open};
use crate::cache::Area;
use crate::error::{error, fail};
use crate::progress::{step, warn};
use crate::{Error, ErrorKind, Installed, PublicKey, Result, Sha256, archive, text, tree};
use fs_err::{self as fs, File};
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use url::Url;

/// A file that changed more recently than this may change again within one tick of its clock, unnoticed.
const SETTLING_TIME: Duration = Duration::from_millis(20);

/// What a file held when it was last read, or a URL when a package was last installed from it.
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
    key: Sha256,
    /// The archive, once hashed, and its fingerprint from before.
    hashed: Option<(File, String)>,
}

#[derive(Clone)]
pub(super) enum Place {
    Path(PathBuf),
    Url(Url),
}

impl Place {
    /// The place, and the key that names its memo, its download and the lock on both.
    pub fn new(text: &str) -> Result<(Self, Sha256)> {
        let text = if Path::new(text).exists() { text } else { text.trim() };
        let scheme = text.split_once("://").filter(|(scheme, _)| scheme.chars().all(char::is_alphanumeric));
        let Some((scheme, rest)) = scheme else { return Self::of_path(text.into()) };
        // The text may hold a password, so no error quotes it.
        let url = Url::parse(text).map_err(|cause| error!(Config, "the {scheme}:// source is not a URL: {cause}"))?;
        match url.scheme() {
            "file" => {
                Self::of_path(url.to_file_path().map_err(|()| error!(Config, "{url} is not a path on this machine"))?)
            }
            scheme @ ("http" | "https") => {
                let key = Sha256::of(format!("{scheme}://{rest}"));
                Ok((Self::Url(url), key))
            }
            scheme => fail!(Config, "{scheme}:// is not supported; give a path or an HTTP(S) URL"),
        }
    }

    fn of_path(path: PathBuf) -> Result<(Self, Sha256)> {
        let key = Sha256::of(std::path::absolute(&path).map_err(cannot("find", &path))?.as_os_str().as_encoded_bytes());
        Ok((Self::Path(path), key))
    }

    pub fn url(&self) -> Option<&Url> {
        if let Self::Url(url) = self { Some(url) } else { None }
    }

    fn with_suffix(&self, suffix: &str) -> Self {
        match self {
            Self::Path(path) => Self::Path(path.with_added_extension(suffix)),
            Self::Url(url) => {
                let mut beside = url.clone();
                beside.set_path(&format!("{}.{suffix}", url.path()));
                Self::Url(beside)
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
    pub fn new(place: Place, key: Sha256, job: Job<'a>) -> Self {
        Self { job, place, key, hashed: None }
    }

    pub fn file_name(&self) -> String {
        self.to_string().rsplit(std::path::is_separator).next().unwrap_or_default().into()
    }

    /// Installs what the source holds. If that is refused, a package from it that the same key signed is given instead,
    /// since a publisher cannot replace an archive and its signature in one step.
    pub fn install(&mut self) -> Result<Installed> {
        let job = self.job;
        let Some(signer) = job.options.key.as_ref().filter(|_| job.options.sha256.is_none()) else {
            return self.install_present();
        };
        let key = Sha256::of(format!("{} {}", self.key, signer.base64()));
        let signed = job.cache.load::<Memo>(Area::Sources, &key.to_string()).map(|memo| memo.sha256);
        let earlier = signed.or_else(|| Some(self.memo()?.sha256));
        match self.install_present() {
            Ok(installed) => {
                let sha256 = installed.package.sha256;
                if signed != Some(sha256) {
                    self.remember(key, &Memo { sha256, fingerprint: None, validators: Validators::default() });
                }
                Ok(installed)
            }
            Err(error) if matches!(error.kind(), ErrorKind::Signature | ErrorKind::Hash) => {
                self.hashed = None;
                let earlier = earlier.filter(|&sha256| job.has_verified(sha256));
                let Some(Ok(installed)) = earlier.map(|sha256| job.install(self, sha256)) else { return Err(error) };
                warn(job.progress, format!("the new archive is refused: {error}; using the verified cached copy"));
                Ok(installed)
            }
            Err(error) => Err(error),
        }
    }

    /// Stores a memo if nothing is in the way. No install fails for lack of one.
    fn remember(&self, key: Sha256, memo: &Memo) {
        if let Ok(_lock) = self.job.cache.lock(key, Duration::ZERO, &|_| {}) {
            self.job.cache.store(Area::Sources, &key.to_string(), memo).ok();
        }
    }

    /// A pinned URL is contacted only if its archive is needed.
    fn install_present(&mut self) -> Result<Installed> {
        let sha256 = match (&self.place, self.job.options.sha256) {
            (Place::Url(url), None) => return self.install_latest(&url.clone()),
            (Place::Url(_), Some(pinned)) => pinned,
            (Place::Path(path), Some(pinned)) if !path.exists() => pinned,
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
                found
            }
        };
        self.job.install(self, sha256)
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
        Ok(file.try_clone()?)
    }

    /// Fails if the archive was written to after it was hashed.
    pub fn check_unchanged(&self, archive: &File) -> Result<()> {
        let now = archive.metadata().ok().map(|metadata| files::fingerprint(&metadata));
        if matches!(self.place, Place::Path(_)) && self.hashed.as_ref().map(|(_, before)| before) != now.as_ref() {
            fail!(Hash, "the file changed while it was being installed");
        }
        Ok(())
    }

    pub fn verify_signature(&self, key: &PublicKey, archive: &File) -> Result<()> {
        let place = match &self.job.options.signature {
            Some(text) => Place::new(text)?.0,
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
        let found = Sha256::of_reader(&mut file)?;
        self.hashed = Some((file, files::fingerprint(&metadata)));
        Ok(found)
    }

    fn memo(&self) -> Option<Memo> {
        self.job.cache.load(Area::Sources, &self.key.to_string())
    }

    fn identify_file(&mut self, path: &Path) -> Result<Sha256> {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            fail!(Archive, "{self} is not a file; give an archive");
        }
        let fingerprint = Some(files::fingerprint(&metadata));
        if let Some(memo) = self.memo().filter(|memo| memo.fingerprint == fingerprint) {
            return Ok(memo.sha256);
        }
        let settled = files::changed(&metadata).elapsed().is_ok_and(|age| age > SETTLING_TIME);
        let sha256 = self.hash(path)?;
        let fingerprint = fingerprint.filter(|_| settled);
        self.remember(self.key, &Memo { sha256, fingerprint, validators: Validators::default() });
        Ok(sha256)
    }

    /// Installs what an unpinned URL holds now, or else what it last held. Only a package that was installed is
    /// remembered, so nothing that a network sends in its place can displace it.
    fn install_latest(&mut self, url: &Url) -> Result<Installed> {
        let job = self.job;
        if job.options.offline {
            let Some(memo) = self.memo() else { fail!(Network, "{self} is not in the cache, and we are offline") };
            return job.install(self, memo.sha256);
        }
        let installed =
            |source: &Self| source.memo().filter(|memo| job.cache.has_installed(memo.sha256).unwrap_or(false));
        let limit = if installed(self).is_some() { job.options.patience() } else { job.options.lock_timeout };
        let lock = job.lock(self.key, limit);
        let known = installed(self);
        let error = match lock {
            Ok(_lock) => match self.refresh(url, known.as_ref()) {
                Err(error) if matches!(error.kind(), ErrorKind::Network | ErrorKind::Archive) => error,
                outcome => return outcome,
            },
            // The cache is read-only, or another installer is at work.
            Err(error) => error,
        };
        let Some(known) = known else { return Err(error) };
        warn(job.progress, format!("{error}; using the cached copy"));
        self.hashed = None;
        job.install(self, known.sha256)
    }

    /// Asks the server whether it still has `known`, and installs what it has. The caller holds the source's lock.
    fn refresh(&mut self, url: &Url, known: Option<&Memo>) -> Result<Installed> {
        let job = self.job;
        let (file, validators) = match (job.download(url, self.key, known.map(|memo| &memo.validators))?, known) {
            (Some(download), _) => download,
            (None, Some(known)) => return job.install(self, known.sha256),
            (None, None) => fail!(Network, "{self}: the server said \"not modified\" without being asked"),
        };
        let outcome = self.hash(&file).and_then(|sha256| {
            // Before the signature, which would call a captive portal's page forged.
            archive::check_start(&self.open(sha256)?).map_err(|error| error.within(&self))?;
            let installed = job.install(self, sha256)?;
            self.keep(&file, sha256)?;
            job.cache.store(Area::Sources, &self.key.to_string(), &Memo { sha256, fingerprint: None, validators })?;
            Ok(installed)
        });
        tree::remove(&file)?;
        outcome
    }

    /// Hashes the cached archive, or else a new download of it, which goes by the hash whose lock the caller holds.
    fn obtain(&mut self, url: &Url, sha256: Sha256) -> Result<()> {
        let cached = self.job.cache.path(Area::Archives, &sha256.to_string());
        if cached.exists() && self.hash(&cached)? == sha256 {
            return Ok(());
        }
        // A download that was resumed may have been spliced from two versions, so it gets a second, whole try.
        let mut tries = if self.job.cache.path(Area::Downloads, &sha256.to_string()).exists() { 2 } else { 1 };
        loop {
            let Some((file, _)) = self.job.download(url, sha256, None)? else {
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
        tree::rename(file, &to)
    }
}
