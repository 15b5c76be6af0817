//! JUnit XML: a suite for each library.

use super::{Report, Row, Section, Status};

fn escaped(text: &str) -> String {
    let allowed = text.replace(|c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}'), " ");
    allowed.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

fn case(class: &str, name: &str, seconds: f64, inside: &str) -> String {
    let (class, name) = (escaped(class), escaped(name));
    format!("    <testcase classname=\"{class}\" name=\"{name}\" time=\"{seconds:.6}\">{inside}</testcase>\n")
}

fn element(tag: &str, message: &str, text: &str) -> String {
    format!("<{tag} message=\"{}\">{}</{tag}>", escaped(message), escaped(text))
}

fn suite(section: &Section) -> String {
    let row = |row: &Row| {
        let inside = match row.status {
            Status::Passed => String::new(),
            Status::Failed => element("failure", &row.message, row.replay.as_deref().unwrap_or_default()),
            Status::Unsupported | Status::Skipped => element("skipped", &row.message, ""),
        };
        case(&format!("{}.{}", section.name, row.op), &row.title(), row.seconds, &inside)
    };
    let mut cases: Vec<String> = section.results.iter().map(row).collect();
    for (tag, why) in [("skipped", &section.skipped), ("error", &section.problem)] {
        cases.extend(why.as_ref().map(|why| case(&section.name, "the library runs", 0.0, &element(tag, why, ""))));
    }
    let count = |status| section.with(status).count();
    format!(
        "  <testsuite name=\"{}\" tests=\"{}\" failures=\"{}\" errors=\"{}\" skipped=\"{}\" time=\"{:.6}\">\n{}  </testsuite>\n",
        escaped(&section.name),
        cases.len(),
        count(Status::Failed),
        usize::from(section.problem.is_some()),
        count(Status::Unsupported) + count(Status::Skipped) + usize::from(section.skipped.is_some()),
        section.results.iter().fold(0.0, |sum, row| sum + row.seconds),
        cases.concat()
    )
}

pub(super) fn xml(report: &Report) -> String {
    let suites: String = report.backends.iter().map(suite).collect();
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites name=\"ggml-fat ops\">\n{suites}</testsuites>\n")
}
