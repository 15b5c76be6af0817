//! `ggml-fat ops`, from its flags to its reports.

use crate::error::{Error, Result};
use crate::options::{Choice, Format, Mode, OpsArgs};
use crate::process::Worker;
use crate::protocol::{Reply, Request};
use crate::report::{Console, Report, Row, Status};
use crate::select::{self, Job};
use crate::subject::{Launcher, Subject};
use crate::{cache, coverage, files, perf, print, schedule, worker};
use ggml_fat_tiers::{Cpu, OURS, Tier};
use std::path::Path;
use std::time::Instant;

/// Runs `ggml-fat ops`, and returns whether all went well. The program must pass `ops --worker` back to this function,
/// since that is how it starts its workers. With no `--dir`, `find` gives a folder that holds the given tiers.
pub fn ops<D: AsRef<Path>>(args: &OpsArgs, find: impl FnOnce(&[&'static Tier]) -> Result<D>) -> Result<bool> {
    if args.worker {
        return worker::serve().map(|()| true).map_err(|cause| Error::Failed(format!("the worker stopped: {cause}")));
    }
    if args.list_ops {
        return print(&coverage::list()).map(|()| true);
    }
    if args.reference.is_some() && args.mode != Mode::Test {
        return Err(Error::Usage("--reference is for `test`; to time two folders, give --dir twice".into()));
    }
    let earlier = args.rerun_failed.as_deref().map(Report::read).transpose()?;
    if earlier.as_ref().is_some_and(|report| report.passed) {
        eprintln!("ggml-fat: nothing failed in that report");
        return Ok(true);
    }
    let jobs = select::jobs(args, earlier.as_ref())?;
    if args.show_coverage {
        return print(&coverage::show(&jobs)).map(|()| true);
    }
    if jobs.is_empty() {
        return Err(Error::Failed("no case is selected, so nothing ran".into()));
    }
    args.reports.iter().try_for_each(|(path, _)| files::check_writable(path))?;

    let choices = match &earlier {
        Some(report) if args.backends.is_empty() => report.failed_tiers().map(Choice::Tier).collect(),
        _ => args.backends.clone(),
    };
    let found = args.dirs.is_empty().then(|| find(&needed_tiers(args, &choices))).transpose()?;
    let folders = found.as_ref().map_or_else(|| args.dirs.clone(), |folder| vec![folder.as_ref().into()]);
    let workers = if args.mode == Mode::Perf { 1 } else { args.jobs.min(jobs.len()) };
    let seed = args.seed.or(earlier.map(|report| report.seed)).unwrap_or(0);
    let launcher = Launcher { args, threads: (args.threads() / workers).max(1), seed };
    let reference = args.reference.as_deref().map(|folder| launcher.reference(folder)).transpose()?;
    let subjects = launcher.subjects(&folders, &choices)?;
    let mut report = Report::new(args.mode, seed, workers, launcher.threads);
    report.reference = reference.as_ref().map(|subject| subject.section.path.clone());
    let run = Run { args, jobs, reference, workers, console: Console::new(args.output == Format::Console) };
    if args.mode == Mode::Perf {
        perf::compare(&run, subjects, &mut report)?;
    } else {
        run.each(subjects, &mut report)?;
    }
    run.finish(report)
}

/// Which of our tiers are worth building for this run.
fn needed_tiers(args: &OpsArgs, choices: &[Choice]) -> Vec<&'static Tier> {
    let runs = |tier: &Tier| args.wrap.is_some() || Cpu::current().runs(tier);
    let best = OURS.iter().rfind(|tier| runs(tier));
    let picks = |choice: &Choice, tier: &Tier| match choice {
        Choice::All => runs(tier),
        Choice::Best => args.wrap.is_some() || best == Some(&tier),
        Choice::Tier(named) => *named == tier,
    };
    let choices = if choices.is_empty() { &[Choice::All] } else { choices };
    OURS.iter().copied().filter(|tier| choices.iter().any(|choice| picks(choice, tier))).collect()
}

pub(crate) struct Run<'a> {
    pub args: &'a OpsArgs,
    pub jobs: Vec<Job>,
    pub console: Console,
    reference: Option<Subject>,
    workers: usize,
}

impl Run<'_> {
    /// Tests or asks one library after another.
    fn each(&self, subjects: Vec<Subject>, report: &mut Report) -> Result<()> {
        let (mode, budget, count) = (self.args.mode, self.args.memory(), subjects.len());
        let copies = 1 + usize::from(self.reference.is_some());
        let admit = |job: &Job| if mode == Mode::Test { job.admit(copies, budget) } else { Ok(0) };
        let needs: Vec<usize> = self.jobs.iter().map(|job| admit(job).unwrap_or(0)).collect();
        self.console.start(count)?;
        for (index, subject) in subjects.into_iter().enumerate() {
            let mut section = subject.section.clone();
            self.console.open(index, count, &section)?;
            let start = || {
                let mut worker = Worker::new(&subject.launch);
                let mut reference = self.reference.as_ref().map(|reference| Worker::new(&reference.launch));
                move |index: usize| {
                    let (job, start) = (&self.jobs[index], Instant::now());
                    let reply = admit(job).map_or_else(Reply::from, |_| self.ask(job, &mut worker, reference.as_mut()));
                    (reply, start.elapsed().as_secs_f64())
                }
            };
            if section.is_usable() {
                schedule::in_order(&needs, budget, self.workers, start, |index, (mut reply, seconds)| {
                    report.cache.add(std::mem::take(&mut reply.cache));
                    let row = Row { seconds, ..self.row(&self.jobs[index], &subject, reply) };
                    self.console.row(mode, &section.name, &row)?;
                    section.results.push(row);
                    Ok::<_, Error>(())
                })?;
            }
            section.conclude(mode);
            self.console.close(mode, &section)?;
            report.backends.push(section);
        }
        Ok(())
    }

    fn ask(&self, job: &Job, worker: &mut Worker, reference: Option<&mut Worker>) -> Reply {
        let (line, limit) = (job.line(), job.time_limit(self.args));
        if self.args.mode == Mode::Support {
            return worker.ask(&Request::Support(line), &[], limit).0;
        }
        let Some(reference) = reference else { return worker.ask(&Request::Test(line), &[], limit).0 };
        let (theirs, expected) = reference.ask(&Request::Expect(line.clone()), &[], limit);
        match theirs.status {
            Status::Passed => Reply { cache: theirs.cache, ..worker.ask(&Request::Test(line), &expected, limit).0 },
            Status::Failed => (Status::Failed, format!("the reference failed: {}", theirs.message)).into(),
            _ => (Status::Skipped, format!("the reference does not support it: {}", theirs.message)).into(),
        }
    }

    pub fn row(&self, job: &Job, subject: &Subject, reply: Reply) -> Row {
        let Reply { mut status, mut message, error, .. } = reply;
        let supported = status != Status::Unsupported;
        if !supported && self.args.require_support {
            (status, message) = (Status::Failed, format!("not supported: {message}"));
        }
        Row {
            op: job.case.op.clone(),
            params: job.params.clone(),
            case: job.line(),
            status,
            supported,
            message: files::printable(&message),
            error,
            seconds: 0.0,
            timing: None,
            kernels: Vec::new(),
            replay: (status == Status::Failed).then(|| self.replay(job, subject)),
        }
    }

    /// The shell command that runs one case again, on the same inputs and as many threads.
    fn replay(&self, job: &Job, subject: &Subject) -> String {
        let (args, setup) = (self.args, &subject.launch.setup);
        let path = |path: &Path| path.display().to_string();
        let flags = [
            ("--dir", (!args.dirs.is_empty()).then(|| path(&subject.folder))),
            ("-b", Some(subject.section.tier.clone())),
            ("--ggml", args.ggml.as_deref().map(path)),
            ("--reference", args.reference.as_deref().map(path)),
            ("--wrap", args.wrap.clone()),
            ("--timeout", args.timeout.map(|limit| limit.as_secs_f64().to_string())),
            ("-t", Some(setup.threads.to_string())),
            ("--seed", Some(setup.seed.to_string())),
            ("--case", Some(job.line())),
        ];
        let mut words = vec![std::env::args_os().next().unwrap_or_default().display().to_string()];
        words.extend(["ops", args.mode.name()].map(String::from));
        words.extend(args.require_support.then(|| "--require-support".into()));
        words.extend(flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?])).flatten());
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    fn finish(&self, mut report: Report) -> Result<bool> {
        let args = self.args;
        report.conclude();
        let folder = args.cache();
        folder.iter().filter(|_| report.cache.stored > 0).for_each(|folder| cache::trim(folder));
        let written = args.reports.iter().try_for_each(|(path, format)| {
            files::write_whole(path, report.render(*format).as_bytes()).map_err(Error::io("write", path))
        });
        print(&report.render(args.output))?;
        self.console.finish(&report, folder.as_deref())?;
        written.map(|()| report.passed)
    }
}
