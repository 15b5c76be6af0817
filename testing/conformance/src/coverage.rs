//! `--list-ops` and `--show-coverage`.

use crate::files::numbering;
use crate::select::Job;
use std::collections::BTreeSet;

/// Every operator that computes something, in any ggml version that we know.
pub(crate) fn operators() -> BTreeSet<&'static str> {
    numbering::all_operators().chain(ggml_fat_reference::operators()).collect()
}

fn listed(mark: &str, names: &[&str]) -> String {
    names.iter().flat_map(|name| ["  ", mark, name, "\n"]).collect()
}

pub(crate) fn list() -> String {
    let all: Vec<_> = operators().into_iter().collect();
    format!("GGML operations:\n{}\nTotal: {} operations\n", listed("", &all), all.len())
}

pub(crate) fn show(jobs: &[Job]) -> String {
    let tested: BTreeSet<&str> = jobs.iter().map(|job| job.case.op.as_str()).collect();
    let (with, without): (Vec<_>, Vec<_>) = operators().into_iter().partition(|op| tested.contains(op));
    let (covered, uncovered) = (with.len(), without.len());
    let total = covered + uncovered;
    format!(
        "Operations covered by tests ({covered}):\n{}\nOperations without tests ({uncovered}):\n{}\n\
         Coverage Summary:\n  Total operations: {total}\n  Tested operations: {covered}\n  \
         Untested operations: {uncovered}\n  Coverage: {:.1}%\n",
        listed("✓ ", &with),
        listed("✗ ", &without),
        100.0 * covered as f64 / total as f64
    )
}
