//! The recorder: with `GGML_FAT_RECORD=FILE`, each distinct node is appended to FILE as a case, with its count and time.

use ggml_fat_engine::{MAX_SOURCES, Node, Tensor};
use ggml_fat_platform::{say, this_process};
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const VARIABLE: &str = "GGML_FAT_RECORD";
/// The case format's first line. Readers accept it again later in a file, and add up repeated cases.
const HEADER: &str = "ggml-fat-ops 1\n";
/// A program that is killed, or leaves through `_exit`, loses no more than this of its counts.
const FLUSH_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Tally {
    count: u64,
    time: Duration,
}

/// Every case met, with what has not been written of it yet.
struct Pending {
    cases: BTreeMap<String, Tally>,
    since: Instant,
}

pub(crate) struct Recorder {
    path: PathBuf,
    pending: Mutex<Pending>,
}

impl Recorder {
    pub fn new(path: PathBuf) -> Self {
        Self { path, pending: Mutex::new(Pending { cases: BTreeMap::new(), since: Instant::now() }) }
    }

    /// The process's recorder, if one was asked for.
    pub fn get() -> Option<&'static Self> {
        static RECORDER: OnceLock<Option<Recorder>> = OnceLock::new();
        extern "C" fn at_exit() {
            crate::guarded((), Recorder::flush_all);
        }
        let start = || {
            let path = named_file(VARIABLE)?;
            this_process::at_exit(at_exit);
            Some(Self::new(path))
        };
        RECORDER.get_or_init(start).as_ref()
    }

    /// Flushes the process's recorder, if there is one.
    pub fn flush_all() {
        if let Some(recorder) = Self::get() {
            recorder.flush();
        }
    }

    /// Computes a node with `run`, and counts it. If it `is_kind`, parameter 0 is one host's number for it, and is
    /// left out. A new case is written first, so that a program that dies in it still leaves it behind.
    pub fn record<T>(&self, node: &Node, is_kind: bool, name: &str, run: impl FnOnce() -> T) -> T {
        // These call into the program, so they cannot be replayed, and their parameters are addresses.
        if node.op.name().contains("CUSTOM") {
            return run();
        }
        let case = case(node, is_kind);
        self.pending().cases.entry(case.clone()).or_insert_with(|| {
            self.append(&format!("{case} name={}\n", name.replace(char::is_control, " ")));
            Tally::default()
        });
        let start = Instant::now();
        let outcome = run();
        let time = start.elapsed();
        let mut pending = self.pending();
        let tally = pending.cases.entry(case).or_default();
        (tally.count, tally.time) = (tally.count + 1, tally.time + time);
        if pending.since.elapsed() > FLUSH_INTERVAL {
            drop(pending);
            self.flush();
        }
        outcome
    }

    /// Appends the counts and times since the last flush.
    pub fn flush(&self) {
        let (mut pending, mut lines) = (self.pending(), String::new());
        pending.since = Instant::now();
        for (case, tally) in pending.cases.iter_mut().filter(|(_, tally)| tally.count > 0) {
            let Tally { count, time } = std::mem::take(tally);
            let _ = writeln!(lines, "{case} count={count} ns={}", time.as_nanos());
        }
        if !lines.is_empty() {
            self.append(&lines);
        }
    }

    fn pending(&self) -> MutexGuard<'_, Pending> {
        self.pending.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn append(&self, lines: &str) {
        append(&self.path, VARIABLE, &format!("{HEADER}{lines}"));
    }
}

/// The file that a variable names, wherever the program goes later.
pub(crate) fn named_file(variable: &str) -> Option<PathBuf> {
    let path = std::env::var_os(variable).filter(|path| !path.is_empty())?;
    Some(std::path::absolute(&path).unwrap_or(path.into()))
}

/// Makes one write, so that processes can share the file.
pub(crate) fn append(path: &Path, variable: &str, text: &str) {
    let file = OpenOptions::new().create(true).append(true).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
        say::once(&format!("cannot write {}, which {variable} names: {error}", path.display()));
    }
}

fn list<T: ToString>(numbers: &[T]) -> String {
    numbers.iter().map(T::to_string).collect::<Vec<_>>().join(",")
}

fn case(node: &Node, is_kind: bool) -> String {
    let operand = |tensor: &Tensor| format!("{}:{}:{}", tensor.dtype, list(&tensor.ne), list(&tensor.nb));
    let mut fields = vec![node.op.name().to_owned(), format!("dst={}", operand(&node.dst))];
    fields.extend((0..MAX_SOURCES).filter_map(|index| Some(format!("src{index}={}", operand(node.optional(index)?)))));
    let mut params = node.params;
    if is_kind {
        params[0] = 0;
    }
    fields
        .extend(params.iter().rposition(|&param| param != 0).map(|last| format!("params={}", list(&params[..=last]))));
    fields.join(" ")
}
