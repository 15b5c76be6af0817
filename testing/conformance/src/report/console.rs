//! The console's lines, in the form that `test-backend-ops` prints them.

use super::side_by_side::Table;
use super::{Report, Row, Section, Status, Timing};
use crate::error::Result;
use crate::options::Mode;
use crate::select::Job;
use crate::{print, scaled};
use std::io::IsTerminal;
use std::path::Path;

pub(crate) struct Console {
    /// Off when standard output carries another format. The outcome then goes to standard error.
    on: bool,
    colour: bool,
}

impl Console {
    pub fn new(on: bool) -> Self {
        let colour =
            std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        Self { on, colour: colour && on }
    }

    pub(super) fn say(&self, line: &str) -> Result<()> {
        if self.on { print(&format!("{line}\n")) } else { Ok(()) }
    }

    fn always_say(&self, line: &str) -> Result<()> {
        if !self.on {
            eprintln!("{}", line.trim_start());
        }
        self.say(line)
    }

    fn paint(&self, good: bool, text: &str) -> String {
        if self.colour { format!("\x1b[1;{}m{text}\x1b[0m", if good { 32 } else { 31 }) } else { text.into() }
    }

    fn verdict(&self, good: bool) -> String {
        self.paint(good, if good { "OK" } else { "FAIL" })
    }

    pub fn start(&self, libraries: usize) -> Result<()> {
        self.say(&format!("Testing {libraries} devices\n"))
    }

    pub fn open(&self, index: usize, count: usize, section: &Section) -> Result<()> {
        self.say(&format!("Backend {}/{count}: {}", index + 1, section.name))?;
        match (&section.skipped, &section.problem) {
            (Some(why), _) => self.say(&format!("  Skipping: it {why}")),
            (_, Some(_)) => self.say("  Not loaded"),
            _ => self.say(&format!("  Device description: {}, {}\n", section.description, section.path)),
        }
    }

    pub fn row(&self, mode: Mode, backend: &str, row: &Row) -> Result<()> {
        let outcome = match (row.status, mode, row.timing) {
            (Status::Failed, ..) => self.verdict(false),
            (Status::Skipped, ..) => format!("skipped [{}]", row.message),
            (_, Mode::Support, _) => {
                self.paint(row.supported, if row.supported { "SUPPORTED" } else { "NOT SUPPORTED" })
            }
            (Status::Unsupported, ..) => format!("not supported [{backend}]"),
            (.., Some(timing)) if row.kernels.is_empty() => timing_text(timing),
            (.., Some(timing)) => format!("{} - kernel={}", timing_text(timing), row.kernels.join(",")),
            _ => self.verdict(true),
        };
        let why = if row.status == Status::Failed { format!("\n      {}", row.message) } else { String::new() };
        self.say(&format!("  {}: {outcome}{why}", row.title()))
    }

    /// Starts the rows of `perf`.
    pub fn table<'a>(&'a self, names: &'a [String], jobs: &[Job]) -> Result<Table<'a>> {
        Table::start(self, names, jobs)
    }

    pub fn close(&self, mode: Mode, section: &Section) -> Result<()> {
        if section.skipped.is_some() {
            return Ok(());
        }
        let count = |status| section.with(status).count();
        let (passed, failed) = (count(Status::Passed), count(Status::Failed));
        match mode {
            Mode::Test => self.say(&format!("  {passed}/{} tests passed", passed + failed))?,
            Mode::Support => self.say(&format!("  {passed}/{} cases supported", section.results.len()))?,
            Mode::Perf => {}
        }
        let (unsupported, skipped) = (count(Status::Unsupported), count(Status::Skipped));
        if mode == Mode::Test && unsupported + skipped > 0 {
            self.say(&format!("  {unsupported} not supported, {skipped} skipped"))?;
        }
        if failed > 0 {
            self.say("\nFailing tests:")?;
        }
        for row in section.with(Status::Failed) {
            let replay = row.replay.as_deref().unwrap_or_default();
            self.always_say(&format!("  {}\n      {}\n      replay: {replay}", row.title(), row.message))?;
        }
        let problem = section.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
        self.always_say(&format!("  Backend {}: {}{problem}", section.name, self.verdict(section.passed)))
    }

    pub fn finish(&self, report: &Report, cache: Option<&Path>) -> Result<()> {
        let Report { seed, workers, threads_per_worker: threads, .. } = report;
        let reference = report.reference.as_ref().map(|path| format!("; reference: {path}")).unwrap_or_default();
        self.always_say(&format!("Seed {seed}; workers: {workers}; threads in each: {threads}{reference}"))?;
        if report.mode == Mode::Test {
            self.always_say(&report.cache.summary(cache))?;
        }
        let skipped = report.backends.iter().filter(|section| section.skipped.is_some());
        let skipped: Vec<&str> = skipped.map(|section| section.name.as_str()).collect();
        if !skipped.is_empty() {
            self.always_say(&format!("Skipped, since this CPU cannot run them: {}", skipped.join(", ")))?;
        }
        let passed = report.tried().filter(|section| section.passed).count();
        self.always_say(&format!(
            "{passed}/{} backends passed\n{}",
            report.tried().count(),
            self.verdict(report.passed)
        ))
    }
}

fn timing_text(Timing { runs, time_us, flops, bandwidth_gb_s, memory_kb }: Timing) -> String {
    let amount = |count| {
        let (number, unit) = scaled(count / 1e3, 1e3, &["k", "M", "G", "T"]);
        format!("{number:6.2} {unit}FLOP")
    };
    let rate = if flops > 0.0 {
        format!("{}/run - {}S", amount(flops * time_us / 1e6), amount(flops))
    } else {
        format!("{memory_kb:8} kB/run - {bandwidth_gb_s:7.2} GB/s")
    };
    format!("{runs:12} runs - {time_us:8.2} us/run - {rate}")
}
