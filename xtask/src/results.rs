//! The lanes' verdicts, read from nextest's JUnit reports. Each build has its own folder of them, so that a result for
//! one never counts for another.

use anyhow::{Context, Result};
use ggml_fat_lanes::Record;
use ggml_fat_support::harness::{DRIFT, NOT_RUN};
use ggml_fat_support::{files, work};
use quick_junit::{Report, TestCase, TestCaseStatus, TestSuite, XmlString};
use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Passed,
    /// It passed, but had failed before on the same build.
    Flaky,
    /// It failed in a ggml that is newer than those we know, which stops nothing.
    Drift,
    Failed,
    /// It does not apply to the machine or to the build.
    Skipped,
    #[default]
    NotRun,
}

impl Verdict {
    pub fn is_good(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }

    /// The verdict after one more attempt. No later attempt hides a failure.
    fn then(self, attempt: Self) -> Self {
        match (self, attempt) {
            (Self::NotRun | Self::Skipped, _) => attempt,
            (earlier, Self::NotRun | Self::Skipped) => earlier,
            (Self::Failed, Self::Drift) => Self::Failed,
            (Self::Failed | Self::Flaky | Self::Drift, Self::Passed) => Self::Flaky,
            _ => attempt,
        }
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(match self {
            Self::Passed => "passed",
            Self::Flaky => "flaky",
            Self::Drift => "drift",
            Self::Failed => "failed",
            Self::Skipped => "skipped",
            Self::NotRun => "not-run",
        })
    }
}

/// Each lane's verdict, and the time of its last attempt.
#[derive(Default)]
pub struct Results(BTreeMap<String, (Verdict, Option<Duration>)>);

fn folder(record: &Record) -> Result<PathBuf> {
    Ok(work().join("results").join(record.identity()?))
}

/// The path for a new report. The names sort by time.
pub fn next_report(record: &Record) -> Result<PathBuf> {
    Ok(folder(record)?.join(format!("{:024}.xml", SystemTime::UNIX_EPOCH.elapsed()?.as_nanos())))
}

/// Writes a report of the lanes that were skipped, since nextest leaves them out of its own.
pub fn report_skipped<'a>(lanes: impl Iterator<Item = &'a String>, path: &Path) -> Result<()> {
    let (mut report, mut suite) = (Report::new("skipped"), TestSuite::new("skipped"));
    suite.add_test_cases(lanes.map(|lane| TestCase::new(lane, TestCaseStatus::skipped())));
    Ok(report.add_test_suite(suite).serialize(fs_err::File::create(path)?)?)
}

impl Results {
    /// Everything that is known of this build.
    pub fn of(record: &Record) -> Result<Self> {
        let (mut results, folder) = (Self::default(), folder(record)?);
        if folder.exists() {
            files::list(folder)?.iter().try_for_each(|report| results.add_report(report))?;
        }
        Ok(results)
    }

    pub fn add_report(&mut self, path: &Path) -> Result<()> {
        let text = fs_err::read_to_string(path)?;
        let report = Report::deserialize_from_str(&text).with_context(|| format!("{} is damaged", path.display()))?;
        for case in report.test_suites.iter().flat_map(|suite| &suite.test_cases) {
            let (verdict, time) = self.0.entry(case.name.to_string()).or_default();
            (*verdict, *time) = (attempts(&case.status).into_iter().fold(*verdict, Verdict::then), case.time);
        }
        Ok(())
    }

    pub fn verdict(&self, lane: &str) -> Verdict {
        self.0.get(lane).map(|result| result.0).unwrap_or_default()
    }

    pub fn time(&self, lane: &str) -> Option<Duration> {
        self.0.get(lane)?.1
    }

    pub fn verdicts(&self) -> impl Iterator<Item = Verdict> {
        self.0.values().map(|result| result.0)
    }
}

/// How each of nextest's attempts at a test ended, in order.
fn attempts(status: &TestCaseStatus) -> Vec<Verdict> {
    let failure =
        |kind: &Option<XmlString>| match kind.as_ref().and_then(|it| it.split_once("exit code ")?.1.parse().ok()) {
            Some(NOT_RUN) => Verdict::NotRun,
            Some(DRIFT) => Verdict::Drift,
            _ => Verdict::Failed,
        };
    match status {
        TestCaseStatus::Success { flaky_runs } => {
            flaky_runs.iter().map(|run| failure(&run.ty)).chain([Verdict::Passed]).collect()
        }
        TestCaseStatus::NonSuccess { ty, reruns, .. } => {
            [ty].into_iter().chain(reruns.runs.iter().map(|run| &run.ty)).map(failure).collect()
        }
        TestCaseStatus::Skipped { .. } => vec![Verdict::Skipped],
    }
}

#[cfg(test)]
mod tests {
    use super::Verdict::{self, Drift, Failed, Flaky, NotRun, Passed, Skipped};

    #[test]
    fn no_later_attempt_hides_a_failure() {
        for (attempts, wanted) in [
            (&[][..], NotRun),
            (&[NotRun, Passed], Passed),
            (&[Passed, NotRun], Passed),
            (&[Passed, Failed], Failed),
            (&[Failed, NotRun], Failed),
            (&[Failed, Skipped], Failed),
            (&[Skipped, NotRun], NotRun),
            (&[Failed, Drift], Failed),
            (&[Failed, Passed], Flaky),
            (&[Failed, NotRun, Passed, Passed], Flaky),
            (&[Failed, Passed, Failed], Failed),
        ] {
            assert_eq!(attempts.iter().copied().fold(Verdict::default(), Verdict::then), wanted, "{attempts:?}");
        }
    }
}
