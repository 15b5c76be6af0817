//! The recorder: with `GGML_FAT_RECORD=FILE`, each distinct node is appended to FILE as a case, with its count and time.

use crate::os;
use ggml_fat_engine::{MAX_SOURCES, Node, Tensor};
use std::collections::BTreeMap;
use std::fmt::Write as _;
use std::fs::OpenOptions;
use std::io::Write as _;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

const VARIABLE: &str = "GGML_FAT_RECORD";
/// The case format's first line. Readers accept it again later in a file, and add up repeated cases.
const HEADER: &str = "ggml-fat-ops 1\n";
/// A program that is killed, or leaves through `_exit`, loses no more than this.
const FLUSH_INTERVAL: Duration = Duration::from_secs(2);

struct Tally {
    /// Cases are written in the order in which they were first met.
    order: usize,
    count: u64,
    time: Duration,
    /// The first tensor's name.
    name: String,
}

/// What has not been written yet.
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
            let path = std::env::var_os(VARIABLE).filter(|path| !path.is_empty())?;
            os::at_exit(at_exit);
            Some(Self::new(std::path::absolute(&path).unwrap_or(path.into())))
        };
        RECORDER.get_or_init(start).as_ref()
    }

    /// Flushes the process's recorder, if there is one.
    pub fn flush_all() {
        if let Some(recorder) = Self::get() {
            recorder.flush();
        }
    }

    /// Counts a node. If it `is_kind`, parameter 0 is one host's number for it, and is left out.
    pub fn add(&self, node: &Node, is_kind: bool, name: &str, time: Duration) {
        // These call into the program, so they cannot be replayed, and their parameters are addresses.
        if node.op.name().contains("CUSTOM") {
            return;
        }
        let case = case(node, is_kind);
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        let order = pending.cases.len();
        let first = || Tally { order, count: 0, time: Duration::ZERO, name: name.replace(char::is_control, " ") };
        let tally = pending.cases.entry(case).or_insert_with(first);
        (tally.count, tally.time) = (tally.count + 1, tally.time + time);
        if pending.since.elapsed() > FLUSH_INTERVAL {
            drop(pending);
            self.flush();
        }
    }

    /// Appends what is pending in one write, so that processes can share the file.
    pub fn flush(&self) {
        let mut pending = self.pending.lock().unwrap_or_else(PoisonError::into_inner);
        pending.since = Instant::now();
        let mut cases: Vec<_> = std::mem::take(&mut pending.cases).into_iter().collect();
        if cases.is_empty() {
            return;
        }
        cases.sort_by_key(|(_, tally)| tally.order);
        let mut text = HEADER.to_owned();
        for (case, Tally { count, time, name, .. }) in cases {
            let _ = writeln!(text, "{case} count={count} ns={} name={name}", time.as_nanos());
        }
        let file = OpenOptions::new().create(true).append(true).open(&self.path);
        if let Err(error) = file.and_then(|mut file| file.write_all(text.as_bytes())) {
            os::say_once(&format!("cannot write {}, which {VARIABLE} names: {error}", self.path.display()));
        }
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
