//! Recording a program, through the variable that our variants obey.

use crate::error::{Error, Result};
use crate::files::{self, Entry, native, upstream};
use ggml_fat_platform::{child, names};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitStatus};

const VARIABLE: &str = "GGML_FAT_RECORD";
const SLOWEST_SHOWN: usize = 10;

/// Runs a program, and gives its distinct operators in the order of their first use. The raw log goes in the
/// temporary folder, or failing that in `spare`.
pub(super) fn run(words: &[OsString], spare: &Path) -> Result<(Vec<Entry>, ExitStatus)> {
    let log = tempfile::NamedTempFile::new().or_else(|_| tempfile::NamedTempFile::new_in(spare));
    let (log, program) = (log.map_err(Error::io("write in", spare))?, Path::new(&words[0]));
    let status = child::run_in_foreground(Command::new(program).args(&words[1..]).env(VARIABLE, log.path()))
        .map_err(Error::io("run", program))?;
    let entries = native::parse(&files::read_text(log.path(), 1 << 30)?)
        .map_err(|bad| Error::Failed(format!("line {} of the recording is bad: {}", bad.line, bad.cause)))?;
    if entries.is_empty() {
        return Err(Error::Failed(format!(
            "{} {} and recorded no operator; it must load ggml-fat's {} in place of upstream's",
            program.display(),
            child::ending(status),
            names::library("ggml-cpu-*")
        )));
    }
    Ok((files::merge(entries), status))
}

/// A table by operator, then one of the slowest cases.
pub(super) fn where_time_went(entries: &[Entry]) -> String {
    let total = entries.iter().map(|entry| entry.nanos as f64).sum::<f64>().max(1.0);
    let line = |nanos: u64, count: u64, what: &str| {
        format!("{:6.1}% {:10.1} {count:9}  {what}\n", 100.0 * nanos as f64 / total, nanos as f64 / 1e6)
    };
    let heading = |what| format!("\n{:>7} {:>10} {:>9}  {what}\n", "share", "ms", "runs");

    let mut by_operator = BTreeMap::<&str, (u64, u64)>::new();
    for entry in entries {
        let (nanos, count) = by_operator.entry(&entry.case.op).or_default();
        (*nanos, *count) = (nanos.saturating_add(entry.nanos), count.saturating_add(entry.count));
    }
    let mut operators: Vec<_> = by_operator.into_iter().collect();
    operators.sort_by_key(|&(_, (nanos, _))| Reverse(nanos));
    let mut slowest: Vec<_> = entries.iter().collect();
    slowest.sort_by_key(|entry| Reverse(entry.nanos));

    let mut lines = vec![heading("operator")];
    lines.extend(operators.into_iter().map(|(op, (nanos, count))| line(nanos, count, op)));
    lines.push(heading("slowest cases"));
    for Entry { case, count, nanos, .. } in slowest.into_iter().take(SLOWEST_SHOWN) {
        lines.push(line(*nanos, *count, &format!("{}({})", case.op, upstream::describe(case))));
    }
    lines.concat()
}
