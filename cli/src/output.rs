//! Progress on stderr, and results on stdout.

use ggml_fat_packaging::Event;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, Write};
use std::time::{Duration, Instant};

/// The version of every JSON document that the packaging commands print.
const JSON_VERSION: u32 = 1;
/// The least time between two progress events in JSON.
const JSON_PACE: Duration = Duration::from_millis(100);

/// Prints a line to stdout. A reader that has gone is no error.
pub fn print(line: impl Display) -> anyhow::Result<()> {
    match writeln!(io::stdout(), "{line}") {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// Prints an object on one line, with the format's version and any more members.
pub fn print_json(object: &impl serde::Serialize, more: &[(&str, Value)]) -> anyhow::Result<()> {
    let mut json = serde_json::to_value(object)?;
    json["version"] = JSON_VERSION.into();
    for (key, value) in more {
        json[key] = value.clone();
    }
    print(json)
}

/// Prints a line to stderr, if it can.
pub fn note(line: impl Display) {
    io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
}

/// Shows a job's events: steps as lines, with a bar on a terminal.
#[derive(Default)]
pub struct Meter {
    json: bool,
    quiet: bool,
    bar: RefCell<Option<ProgressBar>>,
    reported: Cell<Option<Instant>>,
}

impl Meter {
    /// With `json`, events go to stdout as JSON lines. With `quiet`, only warnings are shown.
    pub fn new(json: bool, quiet: bool) -> Self {
        Self { json, quiet, ..Self::default() }
    }

    pub fn show(&self, event: &Event) {
        match *event {
            Event::Progress { .. } | Event::Step { .. } if self.quiet => {}
            Event::Progress { done, total } if self.json && Some(done) != total && !self.is_due() => {}
            _ if self.json => drop(print_json(event, &[])),
            Event::Progress { done, total } => {
                self.bar.borrow_mut().get_or_insert_with(|| bar(total)).set_position(done);
            }
            Event::Step { ref message, .. } => self.line(message),
            Event::Warning { ref message } => self.line(format_args!("warning: {message}")),
            _ => {}
        }
    }

    fn is_due(&self) -> bool {
        let is_due = self.reported.get().is_none_or(|time| time.elapsed() >= JSON_PACE);
        if is_due {
            self.reported.set(Some(Instant::now()));
        }
        is_due
    }

    pub fn line(&self, line: impl Display) {
        self.clear();
        note(line);
    }

    pub fn clear(&self) {
        if let Some(bar) = self.bar.take() {
            bar.finish_and_clear();
        }
    }
}

fn bar(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() { "{wide_bar} {percent:>3}%, {eta} left" } else { "{spinner} {bytes}" };
    let style = ProgressStyle::with_template(template).expect("both templates are valid");
    ProgressBar::new(total.unwrap_or(0)).with_style(style).with_finish(indicatif::ProgressFinish::AndClear)
}
