//! How long jobs report to their caller.

use crate::text::plain;

/// Something that happened during a job.
#[derive(Clone, Debug, serde::Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Event {
    /// A step began.
    Step {
        /// A fixed word, such as `download` or `extract`.
        step: &'static str,
        /// The step, for people.
        message: String,
    },
    /// The current step advanced.
    Progress {
        /// Bytes so far; in an audit, files.
        done: u64,
        /// How many in all, if known.
        total: Option<u64>,
    },
    /// Something is amiss, and the job goes on.
    Warning {
        /// What is amiss.
        message: String,
    },
}

/// Receives a job's events. `&|_| {}` ignores them.
pub type Progress<'a> = &'a dyn Fn(Event);

pub(crate) fn step(progress: Progress, step: &'static str, message: impl Into<String>) {
    progress(Event::Step { step, message: plain(&message.into()) });
}

pub(crate) fn warn(progress: Progress, message: impl Into<String>) {
    progress(Event::Warning { message: plain(&message.into()) });
}
