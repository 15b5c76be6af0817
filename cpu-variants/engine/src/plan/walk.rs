//! Doing the steps of a [program](super::program).

use super::banded::{Banded, FirstFailure};
use super::patterns::products;
use super::program::{Instruction, Program, Staged, Work};
use super::prologue::Activations;
use crate::error::{Error, Failure, Result};
use crate::operators;
use crate::tasks::Context;
use crate::tensors::Output;
use crate::threads::{Scratch, Step, Steps};
use std::ops::Range;

/// Steps that follow each other.
pub struct Walk<'a> {
    program: &'a Program,
    graph: Staged<'a>,
    steps: &'a [Instruction],
    context: &'a Context<'a>,
    failure: FirstFailure,
}

impl<'a> Walk<'a> {
    /// The steps from a stage on, if one starts there.
    pub(super) fn new(program: &'a Program, graph: Staged<'a>, stage: usize, context: &'a Context) -> Option<Self> {
        Some(Self { program, graph, steps: program.steps_from(stage)?, context, failure: FirstFailure::default() })
    }

    /// The stages of a step.
    pub fn stages(&self, step: usize) -> Range<usize> {
        self.steps[step].stages.clone()
    }

    /// The stages that come between a step and the next.
    pub fn tail(&self, step: usize) -> Range<usize> {
        self.steps[step].stages.end..self.steps.get(step + 1).map_or(0, |next| next.stages.start)
    }

    /// Computes one of those. The step must have been closed, and the next must not be open.
    pub fn compute_in_tail(&self, step: usize, stage: usize, scratch: &mut Scratch) -> Result {
        let nodes = &self.graph.stages[stage].nodes;
        // SAFETY: no step is open, so nothing else is being computed.
        let mut members = unsafe { self.graph.members(nodes) };
        self.context.within_task(scratch, |context| members.compute_each(context)).map_err(|failure| {
            self.failure.note(failure.after(nodes.start - self.steps[step].nodes.start));
            failure.error
        })
    }

    /// The node to blame when a step has failed. Its prologue is computed, since the nodes before a failure must be.
    pub fn blame(&self, Failure { node: step, error }: Failure) -> Failure {
        let Instruction { prologue, nodes, .. } = &self.steps[step];
        if error != Error::Aborted && self.failure.get().is_none() {
            // SAFETY: the walk has ended.
            let _ = unsafe { self.graph.members(prologue) }.compute_each(self.context);
        }
        self.failure.get().filter(|_| error != Error::Aborted).unwrap_or(error.into()).after(nodes.start)
    }

    fn banded(&self, step: &Instruction) -> Banded<'_> {
        // SAFETY: the step is open, so its stage is the one being computed, and its tasks divide the slices among them.
        Banded::new(unsafe { self.graph.members(&step.nodes) }, self.program.buffers.view, &self.failure)
    }
}

impl Steps for Walk<'_> {
    fn count(&self) -> usize {
        self.steps.len()
    }

    fn step(&self, step: usize) -> Step {
        self.steps[step].size
    }

    fn run(&self, step: usize, task: usize, is_first: bool, scratch: &mut Scratch) -> Result {
        let (Self { program, graph, context, .. }, step) = (self, &self.steps[step]);
        let (first, countdowns) = (&graph.nodes[step.nodes.start], &program.countdowns);
        let (prepared, targets) = match &step.work {
            Work::Products(prepared, targets) => (prepared, targets),
            Work::Attention(prepared) => {
                // SAFETY: the result is apart from the sources, and the step's tasks divide its rows among them.
                let problem = operators::attention::problem(first, unsafe { Output::new(first.dst, false) }.share())?;
                return prepared.run(&problem, (task, is_first), (program.sums.view, countdowns), context, scratch);
            }
        };
        let banded = self.banded(step);
        let product = products::product(first, targets, &banded)?;
        if step.prologue.is_empty() {
            return prepared.run(product, (task, is_first), countdowns, context, scratch);
        }
        scratch.with(|own: &mut Activations, scratch| {
            if is_first {
                context.within_task(scratch, |context| own.compute(&graph.nodes[step.prologue.clone()], context))?;
            }
            let (x, mut moved) = (&own.output(product.x)?.finish(), product);
            moved.x = x;
            prepared.run(moved, (task, is_first), countdowns, context, scratch)?;
            if task == 0 {
                // SAFETY: nothing else in the step reaches the prologue's result.
                unsafe { Output::new(*product.x, false) }.fill_from(x);
            }
            Ok(())
        })
    }

    fn close(&self, step: usize, _: &mut Scratch) -> Result {
        match &self.steps[step] {
            step @ Instruction { work: Work::Products(..), .. } => {
                self.banded(step).finish().map_err(|failure| failure.error)
            }
            _ => Ok(()),
        }
    }
}
