//! Installing an archive into a [`Cache`].

mod download;
mod http;
mod source;
mod unpack;

pub use http::Token;
pub(crate) use source::Memo;
pub(crate) use unpack::check_against_manifest;

use crate::cache::{Area, Depth, Record};
use crate::error::fail;
use crate::progress::{step, warn};
use crate::{Cache, ErrorKind, Limits, Package, Progress, PublicKey, Result, Sha256, text};
use fs_err::File;
use ggml_fat_tiers::{Cpu, Overrides, Tier};
use source::{Place, Source};
use std::time::Duration;

/// How to install.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InstallOptions {
    /// The archive's hash. With it the package is pinned: it never needs the network again, and is not pruned.
    pub sha256: Option<Sha256>,
    /// The key that must have signed the archive.
    pub key: Option<PublicKey>,
    /// The signature's path or URL, if not the source's with `.minisig` added.
    pub signature: Option<String>,
    /// Keep only this machine's tier and the lowest.
    pub only_best: bool,
    /// Never use the network.
    pub offline: bool,
    /// How long a server may stay silent. The default is 30 seconds.
    pub timeout: Duration,
    /// How long a server or another installer may keep a cached package waiting. The default is 4 seconds.
    pub warm_timeout: Duration,
    /// How long to wait for another installer when there is nothing to fall back on. The default is 10 minutes.
    pub lock_timeout: Duration,
    /// Sent to the source's own scheme, host and port, and nowhere else.
    pub token: Option<Token>,
    /// How often to try again after a failure that made no headway. The default is 4.
    pub retries: u32,
    /// How much the archive may hold.
    pub limits: Limits,
}

impl Default for InstallOptions {
    fn default() -> Self {
        Self {
            sha256: None,
            key: None,
            signature: None,
            only_best: false,
            offline: false,
            timeout: Duration::from_secs(30),
            warm_timeout: Duration::from_secs(4),
            lock_timeout: Cache::LOCK_TIMEOUT,
            token: None,
            retries: 4,
            limits: Limits::default(),
        }
    }
}

impl InstallOptions {
    /// The longest wait for anything while a cached package would do.
    fn patience(&self) -> Duration {
        self.warm_timeout.min(self.timeout)
    }
}

/// The outcome of an install.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Installed {
    /// The package, with its folder.
    #[serde(flatten)]
    pub package: Package,
    /// False if it was there already.
    pub extracted: bool,
}

/// Installs the archive at a path or an HTTP(S) URL, unless it is there already.
pub fn install(source: &str, cache: &Cache, options: &InstallOptions, progress: Progress) -> Result<Installed> {
    let (place, key) = Place::new(source)?;
    Source::new(place.clone(), key, Job { cache, options, progress, home: place.url() }).install()
}

#[derive(Clone, Copy)]
struct Job<'a> {
    cache: &'a Cache,
    options: &'a InstallOptions,
    progress: Progress<'a>,
    /// The source, whose origin alone may see the token.
    home: Option<&'a url::Url>,
}

impl Job<'_> {
    fn lock(self, key: Sha256, limit: Duration) -> Result<File> {
        let limit = limit.min(self.options.lock_timeout);
        self.cache
            .lock(key, limit, &|holder| step(self.progress, "wait", format!("Waiting for {holder}, another installer")))
    }

    /// Installs the archive that has this hash.
    fn install(self, source: &mut Source, sha256: Sha256) -> Result<Installed> {
        let limit = if self.cache.has_installed(sha256)? { self.options.patience() } else { self.options.lock_timeout };
        self.install_within(source, sha256, limit)
    }

    fn install_within(self, source: &mut Source, sha256: Sha256, limit: Duration) -> Result<Installed> {
        let Self { cache, options, progress, .. } = self;
        // What the cache holds can be used with no lock, if it is read-only or the holder is stuck.
        let lock = self.lock(sha256, limit);
        let found = self.find(sha256)?;
        let key = options.key.as_ref().map(PublicKey::base64);
        let is_trusted = |record: &Record| key.as_ref().is_none_or(|key| record.signed_by.contains(key));
        let extracted = found.is_none();

        let (id, record) = match found {
            Some((id, record)) if is_trusted(&record) => {
                // This marks it as used. Failing to, on a full or read-only disk, must not stop a warm install.
                if lock.is_ok() {
                    cache.store(Area::Records, &id, &record).ok();
                }
                (id, record)
            }
            found => {
                match lock {
                    Err(error) if error.kind() == ErrorKind::Busy && limit < options.lock_timeout => {
                        return self.install_within(source, sha256, options.lock_timeout);
                    }
                    Err(error) => return Err(error),
                    Ok(_) => {}
                }
                let archive = source.open(sha256)?;
                if let Some(key) = &options.key {
                    step(progress, "verify", "Checking the signature");
                    source.verify_signature(key, &archive)?;
                }
                if let Some((id, mut record)) = found {
                    record.signed_by.extend(key);
                    cache.store(Area::Records, &id, &record)?;
                    (id, record)
                } else {
                    self.unpack(source, &archive, sha256)?
                }
            }
        };
        if options.sha256.is_some() && lock.is_ok() {
            cache.pin(&id).unwrap_or_else(|error| warn(progress, format!("the package is not pinned: {error}")));
        }
        Ok(Installed { package: cache.package(&id, &record), extracted })
    }

    /// Whether a package of this archive is in the cache, and was signed with the key.
    fn has_verified(self, sha256: Sha256) -> bool {
        let (id, key) = (sha256.to_string(), self.options.key.as_ref().map(PublicKey::base64));
        let names = self.cache.names(Area::Records).unwrap_or_default();
        let mut records = names.iter().filter(|name| name.starts_with(&id)).filter_map(|name| self.cache.record(name));
        key.is_some_and(|key| records.any(|record| record.signed_by.contains(&key)))
    }

    /// The package, if it is installed and intact.
    fn find(self, sha256: Sha256) -> Result<Option<(String, Record)>> {
        let mut id = sha256.to_string();
        if self.options.only_best {
            let siblings = self.cache.names(Area::Records)?;
            let sibling = siblings.iter().filter(|name| name.starts_with(&id)).find_map(|name| self.cache.record(name));
            let Some(sibling) = sibling else { return Ok(None) };
            id = format!("{id}-{}", best_tier(&sibling.tiers)?);
        }
        let Some(mut record) = self.cache.record(&id) else { return Ok(None) };
        let folder = self.cache.path(Area::Packages, &id);
        let damage = record.compare(&folder, if record.damaged { Depth::Content } else { Depth::Fingerprint })?;
        if !damage.is_empty() {
            warn(self.progress, format!("repairing {} ({})", folder.display(), text::list(damage.iter().take(5))));
            return Ok(None);
        }
        record.damaged = false;
        Ok(Some((id, record)))
    }
}

/// The tier among `names` that would win here.
fn best_tier(names: &[String]) -> Result<&'static Tier> {
    let overrides = match Overrides::from_env() {
        Ok(overrides) => overrides,
        Err(cause) => fail!(Config, "{cause}"),
    };
    let tiers = names.iter().filter_map(|name| Tier::named(name));
    let usable = tiers.filter(|tier| Cpu::current().runs(tier) && overrides.excludes(tier).is_none());
    match usable.max_by_key(|tier| tier.score()) {
        Some(tier) => Ok(tier),
        None => fail!(Incompatible, "no tier of the archive ({}) can be chosen on this machine", text::list(names)),
    }
}

fn open(path: &std::path::Path) -> Result<(File, std::fs::Metadata)> {
    Ok(File::open(path).and_then(|file| file.metadata().map(|metadata| (file, metadata)))?)
}
