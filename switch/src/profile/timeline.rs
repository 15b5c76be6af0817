//! A recording as a timeline, in the JSON form of trace events that Perfetto and Chrome open.

use super::recording::{self, Run};
use serde_json::{Value, json};
use std::io::{self, BufRead, Write};

/// `start` is when the program started, in nanoseconds since 1970.
pub(super) fn write(recording: impl BufRead, start: u64, mut out: impl Write) -> io::Result<()> {
    let mut separator = "";
    write!(out, r#"{{"displayTimeUnit":"ns","otherData":{{"version":1}},"traceEvents":["#)?;
    recording::read(recording, |run| {
        events(run, start).try_for_each(|event| write!(out, "{}\n{event}", std::mem::replace(&mut separator, ",")))
    })?;
    writeln!(out, "\n]}}").and_then(|()| out.flush())
}

/// One for the graph, and one inside it for each stage.
fn events<'a>(run: &'a Run, start: u64) -> impl Iterator<Item = Value> + 'a {
    let event = |name: &str, kind: &str, from: u64, nanoseconds: u64, args: Value| {
        let [ts, dur] = [from, nanoseconds].map(|it| it as f64 / 1000.0);
        json!({ "ph": "X", "name": name, "cat": kind, "pid": run.process, "tid": run.thread, "ts": ts, "dur": dur, "args": args })
    };
    let from = run.end.saturating_sub(start + run.nanoseconds());
    let args = json!({ "columns": run.columns, "threads": run.threads, "tier": run.tier });
    // A nanosecond more, so that rounding cannot make the last stage outlast it.
    let graph = event(super::Phase::of(run).title(), "graph", from, run.nanoseconds() + 1, args);
    let stages = run.stages.iter().scan(from + run.entering, move |next, spent| {
        let (stage, from) = (spent.stage, std::mem::replace(next, *next + spent.nanoseconds));
        let args = json!({
            "operators": stage.operators.join(" "), "tensor": stage.tensor, "type": stage.dtype, "kernel": stage.kernel,
            "bytes": spent.bytes, "multiply_adds": spent.multiply_adds,
        });
        Some(event(stage.part(), "stage", from, spent.nanoseconds.saturating_sub(1), args))
    });
    [graph].into_iter().chain(stages)
}
