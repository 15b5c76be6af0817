//! The console's table for `perf`: a column for each library, with its time as a multiple of the first one's.

use super::{Console, Row, Section, Status};
use crate::error::Result;
use crate::options::Mode;
use crate::select::Job;

/// A longer title pushes its own row out of line, and no other.
const MAX_TITLE: usize = 100;
const COLUMN: usize = 38;

pub(crate) struct Table<'a> {
    console: &'a Console,
    names: &'a [String],
    title_width: usize,
}

impl<'a> Table<'a> {
    pub(super) fn start(console: &'a Console, names: &'a [String], jobs: &[Job]) -> Result<Self> {
        let longest = jobs.iter().map(|job| job.case.op.len() + job.params.len() + 2).max().unwrap_or(0);
        let table = Self { console, names, title_width: longest.min(MAX_TITLE) };
        if let [first, _, ..] = names {
            console.say(&format!("  A ratio is the column's time over {first}'s; * marks repacked weights.\n"))?;
            table.line("", names.iter().cloned())?;
        }
        Ok(table)
    }

    fn line(&self, title: &str, cells: impl Iterator<Item = String>) -> Result<()> {
        let cells = cells.map(|cell| format!(" | {cell:<COLUMN$}")).collect::<Vec<_>>().concat();
        self.console.say(format!("  {title:<0$}{cells}", self.title_width).trim_end())
    }

    /// One case's rows, one for each library. The kernels' names go below. A single library gets upstream's line.
    pub fn row(&self, rows: &[Row]) -> Result<()> {
        let first = match rows {
            [] => return Ok(()),
            [only] => return self.console.row(Mode::Perf, &self.names[0], only),
            [first, ..] => first,
        };
        let cell = |(column, row): (usize, &Row)| match (row.timing, row.status) {
            (Some(timing), _) => {
                let (rate, unit) =
                    if timing.flops > 0.0 { (timing.flops / 1e9, "GFLOPS") } else { (timing.bandwidth_gb_s, "GB/s") };
                let ratio = first.timing.filter(|_| column > 0).map(|base| timing.time_us / base.time_us);
                let ratio = ratio.map(|ratio| format!("{ratio:6.2}x")).unwrap_or_default();
                let mark = if row.message.is_empty() { ' ' } else { '*' };
                format!("{:10.1} us {rate:7.1} {unit:<6}{mark} {ratio}", timing.time_us)
            }
            (_, Status::Failed) => "FAIL".into(),
            (_, Status::Skipped) => "skipped".into(),
            _ => "not supported".into(),
        };
        self.line(&first.title(), rows.iter().enumerate().map(cell))?;
        if rows.iter().any(|row| !row.kernels.is_empty()) {
            self.line("    kernel", rows.iter().map(|row| row.kernels.join(",")))?;
        }
        Ok(())
    }

    /// Sums up the cases that every library ran.
    pub fn totals(&self, sections: &[Section]) -> Result<()> {
        let [first, _, ..] = sections else { return Ok(()) };
        let times = |case: usize| sections.iter().map(|section| Some(section.results[case].timing?.time_us)).collect();
        let common: Vec<Vec<f64>> = (0..first.results.len()).filter_map(times).collect();
        if common.len() < 2 {
            return Ok(());
        }
        let total = |column: usize| common.iter().map(|times| times[column]).sum::<f64>();
        let mean = |column: usize| {
            (common.iter().map(|times| (times[column] / times[0]).ln()).sum::<f64>() / common.len() as f64).exp()
        };
        let ratio = |column, ratio: f64| if column > 0 { format!("{ratio:6.2}x") } else { String::new() };
        let sums =
            (0..sections.len()).map(|c| format!("{:10.1} us {:16}{}", total(c), "", ratio(c, total(c) / total(0))));
        self.line(&format!("Total of {} cases", common.len()), sums)?;
        self.line("Geometric mean", (0..sections.len()).map(|c| format!("{:30}{}", "", ratio(c, mean(c)))))
    }
}
