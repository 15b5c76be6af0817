//! Progress on stderr, and results on stdout.

use ggml_fat_packaging::Event;
use indicatif::{ProgressBar, ProgressStyle};
use serde_json::Value;
use std::cell::{Cell, RefCell};
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;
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

/// Prints an error to stderr, wrapped on a terminal.
pub fn complain(error: &anyhow::Error) {
    let text = format!("ggml-fat: {error:#}");
    note(if io::stderr().is_terminal() { wrapped(&text, columns(), "  ") } else { text });
}

/// Prints sentences to stdout, wrapped on a terminal, where later lines start with `indent`.
pub fn print_prose(text: &str, indent: &str) -> anyhow::Result<()> {
    print(if io::stdout().is_terminal() { wrapped(text, columns(), indent) } else { text.into() })
}

/// The width for text: the terminal's, up to what is easy to read.
pub fn columns() -> usize {
    terminal_size::terminal_size().map_or(80, |(width, _)| usize::from(width.0)).clamp(40, 100)
}

/// Breaks lines only between words, so that a path stays whole.
pub fn wrapped(text: &str, columns: usize, indent: &str) -> String {
    let options =
        textwrap::Options::new(columns).break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
    let options = options.subsequent_indent(indent);
    text.split('\n').map(|line| textwrap::fill(line, &options)).collect::<Vec<_>>().join("\n")
}

/// A path as one word of a command that can be pasted.
pub fn word(path: &Path) -> String {
    let text = dunce::simplified(path).to_string_lossy();
    let is_plain =
        |letter: char| letter.is_alphanumeric() || "_-+.,:@/".contains(letter) || std::path::is_separator(letter);
    match text.chars().all(is_plain) {
        true => text.into(),
        false if cfg!(windows) => format!("\"{text}\""),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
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
