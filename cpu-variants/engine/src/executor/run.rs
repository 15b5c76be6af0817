//! One run of a plan's stages.

use super::Host;
use super::account::Counted;
use crate::error::{Error, Failure, Outcome, Result};
use crate::plan::{Plan, Walk};
use crate::tasks::Context;
use crate::threads::{Scratch, Step, Steps};
use std::cell::Cell;

/// Computes every stage. `node` follows the first node of the one that the caller is at, in case that panics.
pub fn run(plan: &Plan, context: &Context, host: &dyn Host, counted: Option<&Counted>, node: &Cell<usize>) -> Outcome {
    let mut index = 0;
    while let Some(stage) = plan.stages().get(index) {
        node.set(stage.nodes.start);
        if let Some(walk) = plan.walk(index, context) {
            context.team.walk(&Watched { walk: &walk, host, counted }).map_err(|failure| walk.blame(failure))?;
            index = walk.stages(walk.count() - 1).end;
            continue;
        }
        // SAFETY: the stages are computed one at a time, and the engine is borrowed for that.
        unsafe { plan.run(stage, context) }?;
        counted.inspect(|counted| counted.end_stages(1));
        if host.aborted() {
            return Err(Failure { node: node.get(), error: Error::Aborted });
        }
        index += 1;
    }
    Ok(())
}

/// A walk that the host can stop, and whose steps may be timed.
struct Watched<'a> {
    walk: &'a Walk<'a>,
    host: &'a dyn Host,
    counted: Option<&'a Counted<'a>>,
}

impl Steps for Watched<'_> {
    fn count(&self) -> usize {
        self.walk.count()
    }

    fn step(&self, step: usize) -> Step {
        self.walk.step(step)
    }

    fn run(&self, step: usize, task: usize, is_first: bool, scratch: &mut Scratch) -> Result {
        self.walk.run(step, task, is_first, scratch)
    }

    fn close(&self, step: usize, scratch: &mut Scratch) -> Result {
        self.walk.close(step, scratch)?;
        if let Some(counted) = self.counted {
            counted.note(self.step(step));
            counted.end_stages(self.walk.stages(step).len());
        }
        self.walk.tail(step).try_for_each(|stage| {
            self.walk.compute_in_tail(step, stage, scratch)?;
            self.counted.inspect(|counted| counted.end_stages(1));
            Ok(())
        })
    }

    fn watch(&self) -> Result {
        if self.host.aborted() { Err(Error::Aborted) } else { Ok(()) }
    }
}
