//! The stages that the workers can walk through with nobody to lead them.
//!
//! A product or attention of a few tokens becomes one *step*, whose kernels, tasks and memory are fixed here. Workers go from one such
//! step to the next with only a barrier between. Any other stage ends the walk, and is run by the calling thread.

use super::banded::{Banded, FirstFailure};
use super::members::{Members, Role};
use super::patterns::products;
use super::prologue::{self, Activations};
use super::stage::Stage;
use crate::error::{Error, Failure, Result};
use crate::nodes::{Node, Term};
use crate::product::{Product, Target};
use crate::tasks::Context;
use crate::tensors::{Output, Shared};
use crate::threads::{Buffer, Countdowns, Scratch, Step, Steps, Team};
use crate::{attention, operators, product};
use ggml_fat_formats::DType;
use std::ops::Range;

enum Work {
    Products(Box<product::Prepared>, Vec<Target<'static>>),
    Attention(attention::Prepared),
}

/// One step.
struct Instruction {
    /// Those of its prologue, then its own.
    stages: Range<usize>,
    prologue: Range<usize>,
    nodes: Range<usize>,
    size: Step,
    work: Work,
}

/// Memory that every step may use, and that stays where it is.
struct Room {
    _memory: Buffer,
    view: Shared<'static>,
}

impl Room {
    fn new(floats: usize) -> Result<Self> {
        let mut memory = Buffer::default();
        let [all] = memory.floats([floats])?;
        // SAFETY: the floats are on the heap, the buffer is never touched again, and views of it are kept only in its program.
        let view =
            unsafe { Output::new(Output::over(all, DType::I8, [4 * floats, 1, 1, 1])?.unbound(), false) }.share();
        Ok(Self { _memory: memory, view })
    }
}

/// A graph's steps for one team.
pub struct Program {
    /// The team's workers and NUMA nodes.
    team: [usize; 2],
    instructions: Vec<Instruction>,
    /// For the results that go through buffers, and for the partial sums of attention.
    buffers: Room,
    sums: Room,
    countdowns: Countdowns,
}

/// A graph that has been checked and cut into stages.
#[derive(Clone, Copy)]
pub struct Staged<'a> {
    pub nodes: &'a [Node<'static>],
    pub roles: &'a [Role],
    pub stages: &'a [Stage],
}

impl Staged<'_> {
    /// # Safety
    /// As for [`Members::new`].
    pub unsafe fn members(&self, nodes: &Range<usize>) -> Members<'_> {
        // SAFETY: the caller's promise.
        unsafe { Members::new(&self.nodes[nodes.clone()], &self.roles[nodes.clone()]) }
    }
}

impl Program {
    pub fn new(graph: Staged, context: &Context) -> Result<Self> {
        let buffered = graph.stages.iter().map(|stage| graph.roles[stage.nodes.end - 1].buffered).max();
        let (buffers, mut instructions) = (Room::new(buffered.unwrap_or(0) / 4)?, Vec::<Instruction>::new());
        let (mut floats, mut countdowns, mut lone) = (0, context.threads(), 0);
        for (index, Stage { nodes, .. }) in graph.stages.iter().enumerate() {
            let (members, roles) = (&graph.nodes[nodes.clone()], &graph.roles[nodes.clone()]);
            let (mut before, first) = (0, &members[0]);
            let work = if roles[0].leads && operators::matmul::is_block_product(first) {
                before = prologue::find(&graph.nodes[nodes.start - lone..nodes.start], members, roles).unwrap_or(0);
                Self::products(members, roles, buffers.view, context)?
            } else if first.is(Term::Attention)
                && members.len() == 1
                && !first.sources().any(|x| x.overlaps(&first.dst))
                && first.suits_threads()
            {
                // SAFETY: nothing is written here.
                let problem = operators::attention::problem(first, unsafe { first.output() }.share())?;
                attention::Prepared::new(&problem, context.threads()).map(|prepared| {
                    (floats, countdowns) = (floats.max(prepared.floats), countdowns.max(prepared.countdowns));
                    (prepared.step, Work::Attention(prepared))
                })
            } else {
                None
            };
            lone = if work.is_none() && members.len() == 1 { lone + 1 } else { 0 };
            instructions.extend(work.map(|(size, work)| {
                let (stages, prologue) = (index - before..index + 1, nodes.start - before..nodes.start);
                Instruction { stages, prologue, nodes: nodes.clone(), size, work }
            }));
        }
        let (team, sums) = (Self::key(context.team), Room::new(floats)?);
        Ok(Self { team, instructions, buffers, sums, countdowns: Countdowns::new(countdowns) })
    }

    fn products(
        nodes: &[Node<'static>],
        roles: &[Role],
        buffers: Shared<'static>,
        context: &Context,
    ) -> Result<Option<(Step, Work)>> {
        let failure = FirstFailure::default();
        // SAFETY: nothing is written here, and the targets are used only in the stage's own step.
        let banded = Banded::new(unsafe { Members::new(nodes, roles) }, buffers, &failure);
        if !nodes[0].suits_threads() || (banded.has_followers() && !products::has_few_columns(&nodes[0])) {
            return Ok(None);
        }
        let leaders = (0..nodes.len()).filter(|&member| roles[member].leads);
        let target = |member| {
            // SAFETY: as above. The host's memory and the buffers outlive the program's use.
            let dst = unsafe { Output::new(banded.operand(member, 0)?.unbound(), false) };
            operators::matmul::target(&nodes[member], dst)
        };
        let targets = leaders.map(target).collect::<Result<Vec<_>>>()?;
        let prepared = product::Prepared::new(&products::product(&nodes[0], &targets, &banded)?, context);
        Ok(prepared.map(|prepared| (prepared.step(), Work::Products(prepared.into(), targets))))
    }

    fn key(team: &dyn Team) -> [usize; 2] {
        [team.threads(), team.homes().len()]
    }

    pub fn suits(&self, team: &dyn Team) -> bool {
        self.team == Self::key(team)
    }

    /// Whether a node is part of the prologue of a step.
    pub fn has_in_prologue(&self, node: usize) -> bool {
        let later = &self.instructions[self.instructions.partition_point(|step| step.prologue.end <= node)..];
        later.first().is_some_and(|step| step.prologue.contains(&node))
    }

    /// The steps that follow each other from a stage on, if one starts there.
    pub fn walk<'a>(&'a self, graph: Staged<'a>, stage: usize, context: &'a Context) -> Option<Walk<'a>> {
        let later = &self.instructions[self.instructions.partition_point(|step| step.stages.start < stage)..];
        let steps = later
            .chunk_by(|a, b| a.stages.end == b.stages.start)
            .next()
            .filter(|steps| steps[0].stages.start == stage)?;
        Some(Walk { program: self, graph, steps, context, failure: FirstFailure::default() })
    }
}

/// Steps that follow each other.
pub struct Walk<'a> {
    program: &'a Program,
    graph: Staged<'a>,
    steps: &'a [Instruction],
    context: &'a Context<'a>,
    failure: FirstFailure,
}

impl Walk<'_> {
    /// The stages of a step.
    pub fn stages(&self, step: usize) -> Range<usize> {
        self.steps[step].stages.clone()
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
            let x = &own.output(product.x)?.finish();
            prepared.run(Product { x, ..product }, (task, is_first), countdowns, context, scratch)?;
            if task == 0 {
                // SAFETY: nothing else in the step reaches the prologue's result.
                unsafe { Output::new(*product.x, false) }.fill_from(x);
            }
            Ok(())
        })
    }

    fn close(&self, step: usize) -> Result {
        match &self.steps[step] {
            step @ Instruction { work: Work::Products(..), .. } => {
                self.banded(step).finish().map_err(|failure| failure.error)
            }
            _ => Ok(()),
        }
    }
}
