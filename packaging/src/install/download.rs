//! Downloading with retries, and resuming across them and across processes.

use super::Job;
use super::http::{Failure, Validators, header, redact};
use crate::cache::Area;
use crate::digest::{self, Side};
use crate::error::{IoContext, error, fail};
use crate::progress::{step, warn};
use crate::{Event, Result, Sha256, text, tree};
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The wait before the first retry. It doubles each time, up to 32 times this.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A minisign signature is far smaller.
const MAX_TEXT_BYTES: u64 = 64 << 10;

fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

impl Job<'_> {
    /// Downloads to a file named by `key`, whose lock the caller holds. `None` if the server still has `known`.
    pub(super) fn download(
        self,
        url: &str,
        key: Sha256,
        known: Option<&Validators>,
    ) -> Result<Option<(PathBuf, Validators)>> {
        let (part, note) = (self.cache.path(Area::Downloads, &key.to_string()), format!("{key}.validators"));
        tree::create_parent(&part)?;
        step(
            self.progress,
            "download",
            format!("{} {}", if known.is_some() { "Checking" } else { "Downloading" }, redact(url)),
        );
        let validators = self.retry(url, || size(&part), || self.attempt(url, &part, &note, known))?;
        tree::remove(&self.cache.path(Area::Downloads, &note))?;
        Ok(validators.map(|validators| (part, validators)))
    }

    pub(super) fn fetch_text(self, url: &str) -> Result<String> {
        let attempt = || {
            let (mut bytes, body) = (Vec::new(), self.get(url, &[])?.into_body().into_reader());
            body.take(MAX_TEXT_BYTES).read_to_end(&mut bytes).map_err(|cause| Failure::Passing(cause.to_string()))?;
            Ok(bytes)
        };
        text::decode(&self.retry(url, || 0, attempt)?)
    }

    /// An attempt that gets further than any before it does not count as a retry.
    fn retry<T>(
        self,
        url: &str,
        headway: impl Fn() -> u64,
        attempt: impl Fn() -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let (mut failures, mut furthest) = (0, headway());
        loop {
            let cause = match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause)) => cause,
            };
            if headway() > furthest {
                (failures, furthest) = (0, headway());
            }
            if failures >= self.options.retries {
                fail!(Network, "cannot download {}: {cause}", redact(url));
            }
            warn(self.progress, format!("{cause}; trying again"));
            std::thread::sleep(FIRST_WAIT * (1 << failures.min(5)));
            failures += 1;
        }
    }

    fn attempt(
        self,
        url: &str,
        part: &Path,
        note: &str,
        known: Option<&Validators>,
    ) -> std::result::Result<Option<Validators>, Failure> {
        let earlier: Validators = self.cache.load(Area::Downloads, note).unwrap_or_default();
        // Without a validator, only a pinned hash can show that both halves are of one file.
        let have = if earlier.strong().is_some() || self.options.sha256.is_some() { size(part) } else { 0 };
        let known = known.cloned().unwrap_or_default();
        let headers = [
            ("range", (have > 0).then(|| format!("bytes={have}-"))),
            ("if-range", earlier.strong().filter(|_| have > 0).cloned()),
            ("if-modified-since", known.last_modified.filter(|_| known.etag.is_none())),
            ("if-none-match", known.etag),
        ];
        let headers: Vec<_> = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let response = self.get(url, &headers)?;

        let (validators, range) = (Validators::of(&response), header(&response, "content-range").unwrap_or_default());
        let continues = range.starts_with(&format!("bytes {have}-"))
            && (earlier.strong().is_none() || validators.strong().is_none_or(|tag| Some(tag) == earlier.strong()));
        let (start, total) = match response.status().as_u16() {
            304 => return Ok(None),
            200 => (0, response.body().content_length()),
            206 if continues => (have, tree::file_name(range).parse().ok()),
            _ if have == 0 => return Err(Failure::Passing("the server sent a range that was not asked for".into())),
            _ => {
                tree::remove(part).map_err(Failure::Lasting)?;
                return self.attempt(url, part, note, None);
            }
        };
        let limit = self.options.limits.bytes;
        let too_large = || {
            tree::remove(part).ok();
            Failure::Lasting(error!(Limit, "{} is larger than the limit of {limit} bytes", redact(url)))
        };
        if total.is_some_and(|total| total > limit) {
            return Err(too_large());
        }

        let open = || {
            let file = File::options().append(true).create(true).open(part).cannot("create", part)?;
            file.set_len(start).cannot("write", part)?;
            self.cache.store(Area::Downloads, note, if start == 0 { &validators } else { &earlier })?;
            Ok(file)
        };
        let mut file = open().map_err(Failure::Lasting)?;
        let mut body = response.into_body().into_reader().take(limit.saturating_sub(start).saturating_add(1));
        let mut report = |done| (self.progress)(Event::Progress { done: start + done, total });
        match digest::copy(&mut body, &mut file, &mut report) {
            Ok((_, count)) if start + count > limit => Err(too_large()),
            Ok((_, count)) if total.is_some_and(|total| start + count < total) => {
                Err(Failure::Passing("the server sent only a part".into()))
            }
            Ok(_) => Ok(Some(validators)),
            Err(Side::Read(cause)) => Err(Failure::Passing(format!("the transfer broke off: {cause}"))),
            Err(Side::Write(cause)) => Err(cause).cannot("write", part).map_err(Failure::Lasting),
        }
    }
}
