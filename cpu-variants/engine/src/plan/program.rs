//! The stages that the workers can walk through with nobody to lead them.
//!
//! A product or attention of a few tokens becomes one *step*, whose kernels, tasks and memory are fixed here. Workers
//! go from one such step to the next with only a barrier between. Small nodes between two steps, such as those that
//! choose experts, are the first one's *tail*: the worker that finishes it computes them before it opens the second.
//! Any other stage ends the walk, and is run by the calling thread.

use super::banded::{Banded, FirstFailure};
use super::members::{Members, Role};
use super::patterns::products;
use super::prologue;
use super::stage::Stage;
use crate::error::Result;
use crate::nodes::{MAX_SOURCES, Node, Reads, Term};
use crate::product::Target;
use crate::tasks::Context;
use crate::tensors::{Output, Shared};
use crate::threads::{Buffer, Countdowns, Step, Team};
use crate::{attention, operators, product};
use ggml_fat_formats::DType;
use std::ops::Range;

pub enum Work {
    Products(Box<product::Prepared>, Vec<Target<'static>>),
    Attention(attention::Prepared),
}

/// One step.
pub struct Instruction {
    /// Those of its prologue, then its own.
    pub stages: Range<usize>,
    pub prologue: Range<usize>,
    pub nodes: Range<usize>,
    /// Whether the step before it leads to it, with no more than a tail between.
    follows: bool,
    pub size: Step,
    pub work: Work,
}

/// Whether a node is too little work to share. A table counts only by the rows that are taken from it or put in it.
fn is_small(node: &Node) -> bool {
    const MOST_ELEMENTS: usize = 4 << 10;
    let is_table = |slot: usize| match slot {
        1 => node.is(Term::GetRows),
        _ => node.op.reads == Some(Reads::SetRows) && slot != 2,
    };
    let fits = |slot: usize| is_table(slot) || node.operand(slot).is_none_or(|tensor| tensor.len() <= MOST_ELEMENTS);
    node.dst.is_empty() || (!node.op.is_foreign && (0..=MAX_SOURCES).all(fits))
}

/// Memory that every step may use, and that stays where it is.
pub struct Room {
    _memory: Buffer,
    pub view: Shared<'static>,
}

impl Room {
    fn new(floats: usize) -> Result<Self> {
        let mut memory = Buffer::default();
        let [all] = memory.floats([floats])?;
        // SAFETY: the floats are on the heap, the buffer is never touched again, and views of it are kept only in its
        // program.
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
    pub buffers: Room,
    pub sums: Room,
    pub countdowns: Countdowns,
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
    /// It takes over the steps of an `earlier` program for the same stages and team, where their nodes `are_unchanged`.
    pub fn new(
        graph: Staged,
        context: &Context,
        earlier: Option<Self>,
        are_unchanged: impl Fn(Range<usize>) -> bool,
    ) -> Result<Self> {
        let buffered = graph.stages.iter().map(|stage| graph.roles[stage.nodes.end - 1].buffered).max().unwrap_or(0);
        let mut program = match earlier.filter(|earlier| buffered <= earlier.buffers.view.len()) {
            Some(earlier) => earlier,
            None => Self {
                team: Self::key(context.team),
                instructions: Vec::new(),
                buffers: Room::new(buffered / 4)?,
                sums: Room::new(0)?,
                countdowns: Countdowns::new(context.threads()),
            },
        };
        let (mut earlier, mut lone) = (std::mem::take(&mut program.instructions).into_iter().peekable(), 0);
        program.instructions.reserve(earlier.len());
        for (index, Stage { nodes, .. }) in graph.stages.iter().enumerate() {
            // The node after a stage has a say in its roles.
            let holds =
                |step: &Instruction| step.prologue.len() <= lone && are_unchanged(step.prologue.start..nodes.end + 1);
            let step = match earlier.next_if(|step| step.nodes == *nodes).filter(holds) {
                None => program.instruction(graph, index, lone, context)?,
                kept => kept,
            };
            lone = if step.is_none() && nodes.len() == 1 { lone + 1 } else { 0 };
            if let Some(step) = step {
                let between = program.instructions.last().map(|last| &graph.stages[last.stages.end..step.stages.start]);
                let is_small = |Stage { nodes, .. }: &Stage| nodes.len() == 1 && is_small(&graph.nodes[nodes.start]);
                let follows = between.is_some_and(|between| between.iter().all(is_small));
                program.instructions.push(Instruction { follows, ..step });
            }
        }
        Ok(program)
    }

    /// The step for a stage, if it can be one. So many `lone` nodes before it are in no step.
    fn instruction(
        &mut self,
        graph: Staged,
        stage: usize,
        lone: usize,
        context: &Context,
    ) -> Result<Option<Instruction>> {
        let nodes = graph.stages[stage].nodes.clone();
        let (members, roles) = (&graph.nodes[nodes.clone()], &graph.roles[nodes.clone()]);
        let (mut before, first) = (0, &members[0]);
        let work = if first.dst.is_empty() {
            None
        } else if roles[0].leads && operators::matmul::is_block_product(first) {
            before = prologue::find(&graph.nodes[nodes.start - lone..nodes.start], members, roles).unwrap_or(0);
            Self::products(members, roles, self.buffers.view, context)?
        } else if first.is(Term::Attention) && members.len() == 1 {
            self.attention(first, context)?
        } else {
            None
        };
        let (stages, prologue) = (stage - before..stage + 1, nodes.start - before..nodes.start);
        Ok(work.map(|(size, work)| Instruction { stages, prologue, nodes, follows: false, size, work }))
    }

    fn attention(&mut self, node: &Node, context: &Context) -> Result<Option<(Step, Work)>> {
        if node.sources().any(|x| x.overlaps(&node.dst)) || !node.suits_threads() {
            return Ok(None);
        }
        // SAFETY: nothing is written here.
        let problem = operators::attention::problem(node, unsafe { node.output() }.share())?;
        let Some(prepared) = attention::Prepared::new(&problem, context.threads()) else { return Ok(None) };
        if self.sums.view.len() < 4 * prepared.floats {
            self.sums = Room::new(prepared.floats)?;
        }
        if self.countdowns.len() < prepared.countdowns {
            self.countdowns = Countdowns::new(prepared.countdowns);
        }
        Ok(Some((prepared.step, Work::Attention(prepared))))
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
    pub fn steps_from(&self, stage: usize) -> Option<&[Instruction]> {
        let later = &self.instructions[self.instructions.partition_point(|step| step.stages.start < stage)..];
        let first = later.first().filter(|step| step.stages.start == stage);
        first.and_then(|_| later.chunk_by(|_, next| next.follows).next())
    }
}
