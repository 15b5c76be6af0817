//! JUnit XML: a suite for each library.

use super::{Report, Row, Section, Status};
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use std::time::Duration;

/// XML cannot hold these two characters in any form, and the writer lets them through.
fn legal(text: &str) -> String {
    text.replace(['\u{fffe}', '\u{ffff}'], " ")
}

fn case(class: &str, name: &str, seconds: f64, mut status: TestCaseStatus, message: &str) -> TestCase {
    status.set_message(legal(message));
    let mut case = TestCase::new(legal(name), status);
    case.set_classname(legal(class)).set_time(Duration::from_secs_f64(seconds));
    case
}

fn suite(section: &Section) -> TestSuite {
    let row = |row: &Row| {
        let mut status = match row.status {
            Status::Passed => TestCaseStatus::success(),
            Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
            Status::Unsupported | Status::Skipped => TestCaseStatus::skipped(),
        };
        if let Some(replay) = &row.replay {
            status.set_description(legal(replay));
        }
        case(&format!("{}.{}", section.name, row.op), &row.title(), row.seconds, status, &row.message)
    };
    let mut suite = TestSuite::new(&section.name);
    suite.set_time(Duration::from_secs_f64(section.results.iter().fold(0.0, |sum, row| sum + row.seconds)));
    suite.add_test_cases(section.results.iter().map(row));
    let error = TestCaseStatus::non_success(NonSuccessKind::Error);
    for (status, why) in [(TestCaseStatus::skipped(), &section.skipped), (error, &section.problem)] {
        suite.add_test_cases(why.as_ref().map(|why| case(&section.name, "the library runs", 0.0, status, why)));
    }
    suite
}

pub(super) fn xml(report: &Report) -> String {
    let mut junit = quick_junit::Report::new("ggml-fat ops");
    junit.add_test_suites(report.backends.iter().map(suite));
    junit.to_string().expect("text is written to memory")
}
