//! The locks that keep installers and pruners apart.
//!
//! The system releases a lock when its holder dies. Lock files are never removed, or two processes could hold one name.

use super::{Area, Cache};
use crate::error::fail;
use crate::{Result, Sha256, tree};
use fs_err::{self as fs, File};
use ggml_fat_platform::files::cannot;
use std::fs::TryLockError;
use std::time::{Duration, Instant};

/// How often a waiter asks again. The system's own wait has no limit.
const POLL: Duration = Duration::from_millis(10);
/// The extension of the file beside a lock that has its holder's process id.
const HOLDER: &str = "holder";

impl Cache {
    /// How long a lock is waited for, unless the caller says otherwise.
    pub(crate) const LOCK_TIMEOUT: Duration = Duration::from_mins(10);

    /// Takes the lock on everything whose name starts with `key`, unless another process has it.
    pub(super) fn try_lock(&self, key: Sha256) -> Result<Option<File>> {
        let path = self.path(Area::Locks, &key.to_string());
        tree::create_parent(&path)?;
        let file = File::options().write(true).create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Ok(()) => {
                // This only serves the waiters' messages, so a full disk must not stop it. It is a file apart, as
                // Windows lets nobody read a locked one.
                fs::write(path.with_extension(HOLDER), std::process::id().to_string()).ok();
                Ok(Some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(cannot("lock", &path)(cause).into()),
        }
    }

    /// As [`Self::try_lock`], but waits up to `limit`, after telling `waiting` who the holder is.
    pub(crate) fn lock(&self, key: Sha256, limit: Duration, waiting: &dyn Fn(&str)) -> Result<File> {
        let (path, start, mut has_told) = (self.path(Area::Locks, &key.to_string()), Instant::now(), false);
        let holder = || match fs::read_to_string(path.with_extension(HOLDER)).ok().and_then(|id| id.parse::<u32>().ok())
        {
            Some(id) => format!("process {id}"),
            None => "another process".into(),
        };
        loop {
            if let Some(lock) = self.try_lock(key)? {
                return Ok(lock);
            }
            if start.elapsed() >= limit {
                fail!(Busy, "{} still holds {} after {} s", holder(), path.display(), limit.as_secs());
            }
            if !std::mem::replace(&mut has_told, true) {
                waiting(&holder());
            }
            std::thread::sleep(POLL);
        }
    }
}
