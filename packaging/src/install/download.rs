//! Downloading with retries, and resuming across them and across processes.

use super::Job;
use super::http::{Failure, Validators, header, redact, root_cause};
use crate::cache::Area;
use crate::digest::{self, Side};
use crate::error::{error, fail};
use crate::progress::{step, warn};
use crate::{Event, Result, Sha256, text, tree};
use fs_err::{self as fs, File};
use reqwest::header::{CONTENT_RANGE, IF_MODIFIED_SINCE, IF_NONE_MATCH, IF_RANGE, RANGE};
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::Duration;
use url::Url;

/// The wait before the first retry. It doubles each time, up to 32 times this.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// The longest `Retry-After` that is waited for.
const MAX_WAIT: Duration = Duration::from_mins(2);
/// A minisign signature is far smaller.
const MAX_TEXT_BYTES: u64 = 64 << 10;

fn size(path: &Path) -> u64 {
    fs::metadata(path).map_or(0, |metadata| metadata.len())
}

impl Job<'_> {
    /// Downloads to a file named by `key`, whose lock the caller holds. `None` if the server still has `known`.
    ///
    /// With `known` the caller has a package to fall back on, so a server gets one short chance to start sending.
    pub(super) fn download(
        self,
        url: &Url,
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
        let retries = if known.is_some() { 0 } else { self.options.retries };
        let validators = self.retry(url, retries, || size(&part), || self.attempt(url, &part, &note, known))?;
        tree::remove(&self.cache.path(Area::Downloads, &note))?;
        Ok(validators.map(|validators| (part, validators)))
    }

    pub(super) fn fetch_text(self, url: &Url) -> Result<String> {
        let attempt = || {
            let (mut bytes, body) = (Vec::new(), self.get(url, &[], self.options.timeout)?);
            body.take(MAX_TEXT_BYTES).read_to_end(&mut bytes).map_err(|cause| Failure::Passing(root_cause(&cause)))?;
            Ok(bytes)
        };
        text::decode(&self.retry(url, self.options.retries, || 0, attempt)?)
    }

    /// An attempt that gets further than any before it does not count as a retry, and earns the full number of them.
    fn retry<T>(
        self,
        url: &Url,
        mut retries: u32,
        headway: impl Fn() -> u64,
        attempt: impl Fn() -> std::result::Result<T, Failure>,
    ) -> Result<T> {
        let (mut failures, mut furthest) = (0, headway());
        loop {
            let (cause, asked) = match attempt() {
                Ok(value) => return Ok(value),
                Err(Failure::Lasting(error)) => return Err(error),
                Err(Failure::Passing(cause)) => (cause, Duration::ZERO),
                Err(Failure::Deferred(cause, wait)) => (cause, wait),
            };
            if headway() > furthest {
                (failures, furthest, retries) = (0, headway(), self.options.retries);
            }
            if failures >= retries {
                fail!(Network, "cannot download {}: {cause}", redact(url));
            }
            if asked > MAX_WAIT {
                let (url, asked, most) = (redact(url), asked.as_secs(), MAX_WAIT.as_secs());
                fail!(
                    Network,
                    "cannot download {url}: {cause}, and asks for a wait of {asked} s, over the limit of {most} s"
                );
            }
            let wait = asked.max(FIRST_WAIT * (1 << failures.min(5)));
            warn(self.progress, format!("{cause}; trying again in {:.1} s", wait.as_secs_f64()));
            std::thread::sleep(wait);
            failures += 1;
        }
    }

    fn attempt(
        self,
        url: &Url,
        part: &Path,
        note: &str,
        known: Option<&Validators>,
    ) -> std::result::Result<Option<Validators>, Failure> {
        let earlier: Validators = self.cache.load(Area::Downloads, note).unwrap_or_default();
        // Without a validator, only a pinned hash can show that both halves are of one file.
        let have = if earlier.strong().is_some() || self.options.sha256.is_some() { size(part) } else { 0 };
        let patience = if known.is_some() { self.options.patience() } else { self.options.timeout };
        let known = known.cloned().unwrap_or_default();
        let headers = [
            (RANGE, (have > 0).then(|| format!("bytes={have}-"))),
            (IF_RANGE, earlier.strong().filter(|_| have > 0).cloned()),
            (IF_MODIFIED_SINCE, known.last_modified.filter(|_| known.etag.is_none())),
            (IF_NONE_MATCH, known.etag),
        ];
        let headers: Vec<_> = headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        let response = self.get(url, &headers, patience)?;

        let (validators, range) = (Validators::of(&response), header(&response, CONTENT_RANGE).unwrap_or_default());
        let continues = range.starts_with(&format!("bytes {have}-"))
            && (earlier.strong().is_none() || validators.strong().is_none_or(|tag| Some(tag) == earlier.strong()));
        let (start, total) = match response.status().as_u16() {
            304 => return Ok(None),
            200 | 203 => (0, response.content_length()),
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
            let mut file = File::options().write(true).create(true).truncate(false).open(part)?;
            file.set_len(start).and_then(|()| file.seek(SeekFrom::End(0)))?;
            self.cache.store(Area::Downloads, note, if start == 0 { &validators } else { &earlier })?;
            Ok(file)
        };
        let mut file = open().map_err(Failure::Lasting)?;
        let mut body = response.take(limit.saturating_sub(start).saturating_add(1));
        let mut report = |done| (self.progress)(Event::Progress { done: start + done, total });
        match digest::copy(&mut body, &mut file, &mut report) {
            Ok((_, count)) if start + count > limit => Err(too_large()),
            Ok((_, count)) if total.is_some_and(|total| start + count < total) => {
                Err(Failure::Passing("the server sent only a part".into()))
            }
            Ok(_) => Ok(Some(validators)),
            Err(Side::Read(cause)) => Err(Failure::Passing(format!("the transfer broke off: {}", root_cause(&cause)))),
            Err(Side::Write(cause)) => Err(Failure::Lasting(cause.into())),
        }
    }
}
