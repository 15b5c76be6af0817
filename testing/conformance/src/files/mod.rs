//! Case files, in our format and upstream's.

pub(crate) mod native;
pub(crate) mod numbering;
pub(crate) mod upstream;

use crate::error::{Error, Result};
use ggml_fat_reference::Case;
use numbering::Version;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::Path;
use std::str::FromStr;

/// The largest case file that is read.
const MAX_FILE_BYTES: u64 = 64 << 20;

/// One line of a case file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub case: Case,
    /// How often a program ran the case; 0 if that is not known.
    pub count: u64,
    /// The time that those runs took in all.
    pub nanos: u64,
    /// The line's number; 0 if it is not from a file.
    pub line: usize,
}

impl From<Case> for Entry {
    fn from(case: Case) -> Self {
        Self { case, count: 0, nanos: 0, line: 0 }
    }
}

/// What is wrong with a file, and on which line.
#[derive(Debug)]
pub(crate) struct BadLine {
    pub line: usize,
    pub cause: String,
}

impl BadLine {
    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error::Failed(format!("{}, line {}: {}", path.display(), self.line, self.cause))
    }
}

/// Reads a case file in either format, and checks every case.
pub(crate) fn read(path: &Path, version: Option<Version>) -> Result<Vec<Entry>> {
    let text = read_text(path, MAX_FILE_BYTES)?;
    let Some((_, first)) = lines(&text).next() else {
        return Err(Error::Failed(format!("{} holds no cases", path.display())));
    };
    if first.starts_with(|c: char| c.is_ascii_digit()) {
        return upstream::parse(&text, version, path);
    }
    let checked = native::parse(&text).and_then(|entries| {
        for entry in &entries {
            check(&entry.case).map_err(|cause| BadLine { line: entry.line, cause })?;
        }
        Ok(entries)
    });
    checked.map_err(|bad| bad.in_file(path))
}

/// Refuses an impossible case. A real ggml operator that the reference lacks passes, and is skipped when run.
pub(crate) fn check(case: &Case) -> Result<(), String> {
    match case.validate() {
        Ok(()) => Ok(()),
        Err(invalid) if !invalid.is_unknown_operator() => Err(format!("impossible {}: {invalid}", case.op)),
        Err(_) if numbering::is_view(&case.op) || numbering::all_operators().any(|op| op == case.op) => Ok(()),
        Err(_) => Err(format!("unknown operator `{}`; `ggml-fat ops --list-ops` lists them", excerpt(&case.op))),
    }
}

/// Folds entries that differ only in name into the first of them, adding up counts and times.
pub(crate) fn merge(entries: impl IntoIterator<Item = Entry>) -> Vec<Entry> {
    let mut merged: Vec<Entry> = Vec::new();
    let mut places = HashMap::new();
    for entry in entries {
        let place = *places.entry(native::nameless(&entry.case)).or_insert(merged.len());
        match merged.get_mut(place) {
            Some(first) => {
                first.count = first.count.saturating_add(entry.count);
                first.nanos = first.nanos.saturating_add(entry.nanos);
            }
            None => merged.push(entry),
        }
    }
    merged
}

/// Reads UTF-8, or UTF-16 with a byte-order mark, and makes every line end in LF.
pub(crate) fn read_text(path: &Path, limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes)).map_err(Error::io("read", path))?;
    if bytes.len() as u64 > limit {
        return Err(Error::Failed(format!("{} is over the limit of {} MiB", path.display(), limit >> 20)));
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    // Files that were joined have a mark at each seam.
    Ok(text.replace('\u{feff}', "").replace("\r\n", "\n").replace('\r', "\n"))
}

/// Replaces a file in one step, so that a failure leaves the old one. Devices and pipes are written directly.
pub(crate) fn write_whole(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if fs::symlink_metadata(path).is_ok_and(|found| !found.is_file()) {
        return fs::write(path, bytes);
    }
    ggml_fat_platform::files::replace(path, bytes, None)
}

/// Fails now if `write_whole` plainly could not succeed later, so that no long run is lost.
pub(crate) fn check_writable(path: &Path) -> Result<()> {
    let probe = match fs::symlink_metadata(path) {
        _ if path.is_dir() => Err(std::io::ErrorKind::IsADirectory.into()),
        Ok(found) if !found.is_file() => Ok(()),
        _ => tempfile::tempfile_in(folder_of(path)).map(drop),
    };
    probe.map_err(Error::io("write", path))
}

pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The numbered lines that are neither blank nor comments.
fn lines(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}

/// Takes the first word off `rest`.
fn next_word<'a>(rest: &mut &'a str) -> Option<&'a str> {
    let (word, tail) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    *rest = tail.trim_start();
    Some(word).filter(|word| !word.is_empty())
}

fn number<T: FromStr>(word: &str, what: &str) -> Result<T, String> {
    word.parse().map_err(|_| format!("`{}` is not a valid {what}", excerpt(word)))
}

/// The start of some text, fit for a message.
fn excerpt(text: &str) -> String {
    printable(&text.chars().take(40).collect::<String>())
}

/// Text with its control characters made spaces, so that it stays on one line and cannot steer a terminal.
pub(crate) fn printable(text: &str) -> String {
    text.replace(char::is_control, " ")
}

pub(crate) fn joined<T: ToString>(values: &[T], separator: &str) -> String {
    values.iter().map(T::to_string).collect::<Vec<_>>().join(separator)
}
