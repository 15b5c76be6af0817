//! Where the time went.

use crate::gate::Blocked;
use crate::results::{Results, Verdict};
use anyhow::Result;
use ggml_fat_lanes::Record;
use ggml_fat_support::work;
use std::collections::BTreeMap;
use std::io::Write;
use std::time::{Duration, Instant};

fn row(step: &str, verdict: &str, seconds: &str) -> String {
    format!("| {step:<36} | {verdict:<7} | {seconds:>7} |\n")
}

/// Runs one stage, and adds its row to the summary however it ends.
pub fn timed(name: &str, stage: impl FnOnce() -> Result<()>) -> Result<()> {
    eprintln!("== {name}");
    let started = Instant::now();
    let outcome = stage();
    let seconds = started.elapsed().as_secs().to_string();
    let verdict = match &outcome {
        Ok(()) => "passed",
        Err(error) if error.is::<Blocked>() => "blocked",
        Err(_) => "failed",
    };
    eprintln!("== {name} {verdict} in {seconds} s");
    fs_err::create_dir_all(work())?;
    let mut stages = fs_err::File::options().create(true).append(true).open(work().join("stages"))?;
    stages.write_all(row(name, verdict, &seconds).as_bytes())?;
    outcome
}

/// Prints a Markdown table of the stages and the lanes.
pub fn print() -> Result<()> {
    print!("{}{}", row("Step", "Verdict", "Seconds"), row("---", "---", "---:"));
    print!("{}", fs_err::read_to_string(work().join("stages")).unwrap_or_default());
    let Ok(record) = Record::read() else { return Ok(()) };
    let results = Results::of(&record)?;
    let mut rows = BTreeMap::<_, (usize, Duration)>::new();
    for lane in &record.lanes {
        let verdict = results.verdict(lane);
        // The many small tests in hosts share a row, unless something went wrong in one.
        let group = lane.split_once("::").filter(|_| matches!(verdict, Verdict::Passed | Verdict::NotRun));
        let (count, time) = rows.entry((group.map_or(lane.as_str(), |it| it.0), verdict)).or_default();
        (*count, *time) = (*count + 1, *time + results.time(lane).unwrap_or_default());
    }
    for ((lane, verdict), (count, time)) in rows {
        let step = if count == 1 { format!("lane {lane}") } else { format!("lane {lane}, {count} tests") };
        print!("{}", row(&step, &verdict.to_string(), &time.as_secs().to_string()));
    }
    Ok(())
}
