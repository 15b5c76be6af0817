//! The commands `ggml-fat ops` and `ggml-fat export-ops`.
//!
//! The runner loads no library itself. It picks cases and libraries, hands each case to a worker process, and reports
//! the answers in order.

mod benchmarks;
mod cache;
mod coverage;
mod error;
mod export;
mod files;
mod kernels;
mod options;
mod perf;
mod process;
mod protocol;
mod report;
mod run;
mod schedule;
mod select;
mod shapes;
mod subject;
mod worker;

pub use error::Error;
pub use export::{ExportArgs, export_ops};
pub use options::OpsArgs;
pub use run::ops;

use std::io::{self, Write};

/// Writes to standard output. Unlike `print!`, it does not panic if the reader has gone.
fn print(text: &str) -> Result<(), Error> {
    let mut out = io::stdout().lock();
    out.write_all(text.as_bytes()).and_then(|()| out.flush()).map_err(|cause| match cause.kind() {
        io::ErrorKind::BrokenPipe => Error::OutputClosed,
        _ => Error::Failed(format!("cannot write to standard output: {cause}")),
    })
}

/// A number in the largest of `units`, each `step` times the one before, that leaves it at least 1.
fn scaled(number: f64, step: f64, units: &[&'static str]) -> (f64, &'static str) {
    match units {
        [_, larger @ ..] if number >= step && !larger.is_empty() => scaled(number / step, step, larger),
        _ => (number, units[0]),
    }
}

fn size_text(bytes: usize) -> String {
    let (number, unit) = scaled(bytes as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB"]);
    format!("{number:.1} {unit}")
}
