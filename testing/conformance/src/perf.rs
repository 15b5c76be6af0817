//! Timing: one case at a time, with the libraries taking turns so that a noisy machine slows them alike.

use crate::error::Result;
use crate::kernels::KernelProbe;
use crate::options::Mode;
use crate::process::Worker;
use crate::protocol::{Reply, Request};
use crate::report::{Report, Row, Status, Timing};
use crate::run::Run;
use crate::select::Job;
use crate::subject::Subject;
use std::time::Duration;

/// One library's progress on one case.
struct Lane<'a> {
    worker: &'a mut Worker,
    verdict: Reply,
    /// Seconds for a run, in the fastest round.
    best: f64,
}

impl Lane<'_> {
    fn take_turn(&mut self, request: &Request, limit: Duration) {
        if self.verdict.status != Status::Passed {
            return;
        }
        self.worker.set_paused(false);
        let (reply, _) = self.worker.ask(request, &[], limit);
        self.worker.set_paused(true);
        if reply.status != Status::Passed || matches!(request, Request::Prepare(_)) {
            self.verdict = reply;
        } else if reply.runs > 0 {
            self.best = self.best.min(reply.elapsed.as_secs_f64() / reply.runs as f64);
            self.verdict.runs += reply.runs;
            self.verdict.elapsed += reply.elapsed;
        }
    }
}

pub(crate) fn compare(run: &Run, subjects: Vec<Subject>, report: &mut Report) -> Result<()> {
    run.console.start(subjects.len())?;
    for (index, subject) in subjects.iter().enumerate() {
        run.console.open(index, subjects.len(), &subject.section)?;
    }
    let (mut usable, idle): (Vec<_>, Vec<_>) = subjects.into_iter().partition(|subject| subject.section.is_usable());
    let mut workers: Vec<_> = usable.iter().map(|subject| Worker::new(&subject.launch)).collect();
    let mut probes: Vec<_> = usable.iter().map(KernelProbe::new).collect();
    let names: Vec<_> = usable.iter().map(|subject| subject.section.name.clone()).collect();
    let table = run.console.table(&names, &run.jobs)?;
    for job in &run.jobs {
        let mut rows = time(run, job, &usable, &mut workers);
        for (row, probe) in rows.iter_mut().zip(&mut probes) {
            if let (Some(_), Some(probe)) = (row.timing, probe) {
                row.kernels = probe.kernels(job.line(), job.time_limit(run.args));
            }
        }
        table.row(&rows)?;
        usable.iter_mut().zip(rows).for_each(|(subject, row)| subject.section.results.push(row));
    }
    report.backends = usable.into_iter().chain(idle).map(|subject| subject.section).collect();
    table.totals(&report.backends[..names.len()])?;
    for section in &mut report.backends {
        section.conclude(Mode::Perf);
        run.console.close(Mode::Perf, section)?;
    }
    Ok(())
}

fn time(run: &Run, job: &Job, subjects: &[Subject], workers: &mut [Worker]) -> Vec<Row> {
    let (args, count) = (run.args, workers.len());
    let admitted = job.admit(count, args.memory());
    let lane =
        |worker| Lane { worker, verdict: admitted.clone().err().map(Reply::from).unwrap_or_default(), best: f64::MAX };
    let mut lanes: Vec<Lane> = workers.iter_mut().map(lane).collect();
    let (limit, turn) = (job.time_limit(args), args.time / args.rounds.get());
    for lane in &mut lanes {
        lane.take_turn(&Request::Prepare(job.line()), limit);
    }
    for _ in 0..args.rounds.get() {
        for lane in &mut lanes {
            lane.take_turn(&Request::Time(turn), limit + turn);
        }
    }
    let row = |(mut lane, subject): (Lane, &Subject)| {
        lane.take_turn(&Request::Release, limit);
        let Reply { status, runs, elapsed, .. } = lane.verdict;
        let timing = (status == Status::Passed).then(|| Timing::new(job.case.work(), runs, lane.best));
        Row { timing, seconds: elapsed.as_secs_f64(), ..run.row(job, subject, lane.verdict) }
    };
    lanes.into_iter().zip(subjects).map(row).collect()
}
