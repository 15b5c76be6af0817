//! Which cases a run takes.

use crate::error::{Error, Result};
use crate::files::{self, Entry, native, numbering, upstream};
use crate::options::{Mode, OpsArgs};
use crate::report::{Report, Status};
use crate::{benchmarks, coverage, size_text};
use ggml_fat_reference::{Case, builtin_cases};
use regex_lite::Regex;
use std::time::Duration;

/// A case to run.
pub(crate) struct Job {
    pub case: Case,
    /// What is printed in brackets after the operator's name.
    pub params: String,
    /// Its file and line, if it has them.
    pub origin: Option<String>,
}

impl Job {
    fn built_in(case: Case) -> Self {
        let name = if case.name.is_empty() { String::new() } else { format!("name={},", case.name) };
        Self { params: name + &case.describe(), case, origin: None }
    }

    fn given(case: Case, origin: Option<String>) -> Self {
        Self { params: upstream::describe(&case), case, origin }
    }

    /// The case in our format.
    pub fn line(&self) -> String {
        native::line(&Entry::from(self.case.clone()))
    }

    /// The memory that `copies` of the case need, or the verdict if it cannot be run at all.
    pub fn admit(&self, copies: usize, limit: usize) -> Result<usize, (Status, String)> {
        if self.case.validate().is_err() {
            return Err((Status::Skipped, "the runner has no inputs or reference for this operator".into()));
        }
        let need = self.case.memory().saturating_mul(copies);
        if need <= limit {
            return Ok(need);
        }
        let origin = self.origin.as_ref().map(|origin| format!(" at {origin}")).unwrap_or_default();
        let (need, limit) = (size_text(need), size_text(limit));
        Err((Status::Failed, format!("the case{origin} needs {need}, and the limit is {limit}; see --memory")))
    }

    pub fn time_limit(&self, args: &OpsArgs) -> Duration {
        let gflop = || self.case.validate().map_or(0, |()| self.case.work().flops / 1_000_000_000);
        args.timeout.unwrap_or_else(|| Duration::from_secs(60 + gflop()))
    }
}

/// The cases that the flags ask for, in order.
pub(crate) fn jobs(args: &OpsArgs, earlier: Option<&Report>) -> Result<Vec<Job>> {
    let wanted = operator_filter(&args.ops)?;
    let mut jobs = match earlier {
        Some(report) => failed_in(report)?,
        None if !args.test_files.is_empty() || !args.cases.is_empty() => given(args)?,
        None if args.mode == Mode::Perf => benchmarks::cases().into_iter().map(Job::built_in).collect(),
        None => builtin_cases(args.profile).into_iter().map(Job::built_in).collect(),
    };
    jobs.retain(|job| {
        let named = |(op, params): &(&str, Option<&str>)| *op == job.case.op && params.is_none_or(|p| p == job.params);
        (wanted.is_empty() || wanted.iter().any(named))
            && args.params.as_ref().is_none_or(|pattern| pattern.is_match(&job.params))
    });
    let (index, count) = args.shard.unwrap_or((1, 1));
    Ok(jobs.into_iter().skip(index - 1).step_by(count).collect())
}

fn given(args: &OpsArgs) -> Result<Vec<Job>> {
    let mut jobs = Vec::new();
    for path in &args.test_files {
        for Entry { case, line, .. } in files::read(path, args.ggml_version)? {
            if !numbering::is_view(&case.op) {
                jobs.push(Job::given(case, Some(format!("{}, line {line}", path.display()))));
            }
        }
    }
    for line in &args.cases {
        jobs.push(Job::given(parse(line).map_err(|cause| Error::Usage(format!("--case: {cause}")))?, None));
    }
    Ok(jobs)
}

fn parse(line: &str) -> Result<Case, String> {
    let case = native::parse_line(line)?.case;
    files::check(&case).map(|()| case)
}

fn failed_in(report: &Report) -> Result<Vec<Job>> {
    let mut seen = std::collections::HashSet::new();
    let failed = report.backends.iter().flat_map(|backend| backend.with(Status::Failed));
    let job = |row: &crate::report::Row| match parse(&row.case) {
        Ok(case) => Ok(Job { case, params: files::printable(&row.params), origin: None }),
        Err(cause) => Err(Error::Failed(format!("the report holds a bad case: {cause}"))),
    };
    failed.filter(|row| seen.insert(&row.case)).map(job).collect()
}

/// Splits `-o` into operators, each with the text in its brackets if it has any.
fn operator_filter(lists: &[String]) -> Result<Vec<(&'static str, Option<&str>)>> {
    let (mut wanted, known) = (Vec::new(), coverage::operators());
    for list in lists {
        let mut depth = 0;
        let ends_item = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        for item in list.split(ends_item).map(str::trim).filter(|item| !item.is_empty()) {
            let whole =
                item.strip_suffix(')').and_then(|item| item.split_once('(')).filter(|(_, text)| text.contains('='));
            let (name, params) = whole.map_or((item, None), |(name, params)| (name, Some(params)));
            let bad = |why: String| Error::Usage(format!("-o {name}: {why}"));
            let pattern = Regex::new(&format!("(?i)^(?:{name})$")).map_err(|error| bad(error.to_string()))?;
            let before = wanted.len();
            wanted.extend(known.iter().filter(|op| pattern.is_match(op)).map(|&op| (op, params)));
            if wanted.len() == before {
                return Err(bad("no operator has such a name; --list-ops lists them".into()));
            }
        }
    }
    Ok(wanted)
}
