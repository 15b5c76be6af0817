//! Learning which kernels one of our variants takes for a case.
//!
//! A variant names them in the file of `GGML_FAT_PLAN`. Writing that would slow a timed run, so another worker computes
//! the case once.

use crate::process::{Launch, Worker};
use crate::protocol::Request;
use crate::report::Status;
use crate::subject::Subject;
use std::time::Duration;
use tempfile::NamedTempFile;

pub(crate) struct KernelProbe {
    worker: Worker,
    plans: NamedTempFile,
}

impl KernelProbe {
    /// None for a library that is not ours, or if no file can be made.
    pub fn new(subject: &Subject) -> Option<Self> {
        let plans = subject.section.description.starts_with("ggml-fat ").then(NamedTempFile::new)?.ok()?;
        let worker = Worker::new(&Launch { plans: Some(plans.path().into()), ..subject.launch.clone() });
        Some(Self { worker, plans })
    }

    /// The names, in the order of their first use. An operator that has only one way to compute has none.
    pub fn kernels(&mut self, case: String, limit: Duration) -> Vec<String> {
        let emptied = self.plans.as_file().set_len(0);
        self.worker.set_paused(false);
        let has_run = self.worker.ask(&Request::Prepare(case), &[], limit).0.status == Status::Passed;
        if has_run {
            self.worker.ask(&Request::Release, &[], limit);
        }
        self.worker.set_paused(true);
        let plans = emptied.and_then(|()| std::fs::read_to_string(&self.plans)).ok().filter(|_| has_run);
        let mut names = Vec::new();
        let fields = plans.iter().flat_map(|plans| plans.split_whitespace());
        for name in fields.filter_map(|field| field.strip_prefix("kernel=")).flat_map(|list| list.split(',')) {
            if !names.iter().any(|known| known == name) {
                names.push(name.to_owned());
            }
        }
        names
    }
}
