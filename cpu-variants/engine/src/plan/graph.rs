//! A graph's nodes, and its stages and program, which are revised only as far as the nodes change.

use super::members::Role;
use super::patterns::{ALONE, PATTERNS};
use super::program::{Program, Staged};
use super::stage::{Pattern, Stage};
use super::walk::Walk;
use crate::error::{Error, Failure, Outcome, Result};
use crate::nodes::Node;
use crate::nodes::Reads;
use crate::tasks::Context;
use crate::tensors::Tensor;
use std::fmt;
use std::ops::Range;

/// What the last graph did to the plan.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Revision {
    /// No node had changed.
    #[default]
    Kept,
    /// Some had, and their stages were checked again and still hold.
    Checked,
    /// Stages were found anew, from the first that no longer held.
    New,
}

/// What is known of a node, apart from its neighbours.
#[derive(Clone, Copy)]
struct Note {
    changed: bool,
    verdict: Result,
}

/// A graph's nodes, its stages and its program.
#[derive(Default)]
pub struct Plan {
    /// Those past `len` are left from a longer graph.
    nodes: Vec<Node<'static>>,
    notes: Vec<Note>,
    roles: Vec<Role>,
    len: usize,
    /// The length of the graph that the stages are for, unless a node has changed since.
    planned: Option<usize>,
    stages: Vec<Stage>,
    /// The first node that cannot be computed. The stages end before it.
    refusal: Option<Failure>,
    revision: Revision,
    /// The roles of the stage being found.
    found: Vec<Role>,
    program: Option<Program>,
}

impl Plan {
    /// The graph's nodes.
    pub fn nodes(&self) -> &[Node<'static>] {
        &self.nodes[..self.len]
    }

    /// The stages, in order.
    pub fn stages(&self) -> &[Stage] {
        &self.stages
    }

    /// What the last graph did to the plan.
    pub fn revision(&self) -> Revision {
        self.revision
    }

    pub(crate) fn refusal(&self) -> Option<Failure> {
        self.refusal
    }

    /// The nodes that it has memory for.
    pub(super) fn capacity(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn begin(&mut self) {
        self.len = 0;
    }

    /// Compares the next node with the one in its place, field by field.
    #[inline]
    pub(crate) fn push(&mut self, node: &Node<'static>) -> Result {
        // The weights have pushed the nodes out of the caches, and they lie too far apart for the CPU to guess.
        for line in (0..Node::USUAL_BYTES).step_by(64) {
            ggml_fat_kernels::prefetch(&self.nodes, (self.len + 3) * size_of::<Node>() + line);
        }
        if self.len == self.nodes.len() {
            self.grow(node)?;
        } else if self.nodes[self.len] != *node {
            self.nodes[self.len].assign(node);
            (self.notes[self.len].changed, self.planned) = (true, None);
        }
        self.len += 1;
        Ok(())
    }

    #[cold]
    fn grow(&mut self, node: &Node<'static>) -> Result {
        let stages = self.len + 1 - self.stages.len();
        let reserved = self.nodes.try_reserve(1).and(self.notes.try_reserve(1)).and(self.roles.try_reserve(1));
        reserved.and(self.stages.try_reserve(stages)).map_err(|_| Error::OutOfMemory(2 * size_of_val(&*self.nodes)))?;
        self.nodes.push(node.clone());
        self.notes.push(Note { changed: true, verdict: Ok(()) });
        self.roles.push(Role::default());
        Ok(())
    }

    /// Makes the next [`update`](Self::update) start afresh.
    pub(crate) fn forget(&mut self) {
        self.stages.clear();
        self.planned = None;
        self.notes.iter_mut().for_each(|note| note.changed = true);
    }

    /// Brings the stages up to date with the nodes, and the program with the stages and the team.
    pub(crate) fn update(&mut self, context: &Context) -> Result {
        self.update_stages();
        self.program.take_if(|program| self.revision == Revision::New || !program.suits(context.team));
        if self.revision != Revision::Kept || self.program.is_none() {
            let (earlier, notes) = (self.program.take(), &self.notes[..self.len]);
            let are_unchanged =
                |nodes: Range<usize>| notes[nodes.start..].iter().take(nodes.len()).all(|note| !note.changed);
            self.program = Some(Program::new(self.staged(), context, earlier, are_unchanged)?);
            self.notes[..self.len].iter_mut().for_each(|note| note.changed = false);
        }
        Ok(())
    }

    fn update_stages(&mut self) {
        if self.planned.replace(self.len) == Some(self.len) {
            self.revision = Revision::Kept;
            return;
        }
        for (node, note) in self.nodes[..self.len].iter().zip(&mut self.notes).filter(|(_, note)| note.changed) {
            note.verdict = node.check_for_computing();
        }
        let refused = |(node, note): (usize, &Note)| note.verdict.err().map(|error| Failure { node, error });
        self.refusal = self.notes[..self.len].iter().enumerate().find_map(refused);
        self.revision = Revision::Checked;
        let end = self.refusal.map_or(self.len, |refusal| refusal.node);
        let (mut index, mut start, mut horizon) = (0, 0, 0);
        while start < end {
            if !self.stages.get(index).is_some_and(|stage| self.is_untouched(stage, end)) {
                if horizon <= start {
                    horizon = (start..end).find(|&node| self.nodes[node].dst.is_empty()).unwrap_or(end);
                }
                let stage = self.find(start..horizon);
                if !self.stages.get(index).is_some_and(|old| old.name() == stage.name() && old.nodes == stage.nodes) {
                    self.stages.truncate(index);
                    self.stages.push(stage);
                    self.revision = Revision::New;
                }
            }
            (index, start) = (index + 1, self.stages[index].nodes.end);
        }
        self.stages.truncate(index);
    }

    /// Whether all that a stage rests on is as it was. The node after it might now join it.
    fn is_untouched(&self, Stage { nodes, .. }: &Stage, end: usize) -> bool {
        let same = || self.notes[nodes.start..end.min(nodes.end + 1)].iter().all(|note| !note.changed);
        nodes.end <= end && same()
    }

    /// The stage that starts a window of nodes, all of which compute something. Its roles are stored.
    fn find(&mut self, window: Range<usize>) -> Stage {
        let (nodes, found) = (&self.nodes[window.clone()], &mut self.found);
        let matches = |pattern: &&'static Pattern| {
            found.clear();
            Some((*pattern, (pattern.find)(nodes, found)?))
        };
        let matched = if nodes.len() > 1 { PATTERNS.iter().find_map(matches) } else { None };
        let (pattern, len) = matched.unwrap_or_else(|| {
            self.found.clear();
            self.found.push(Role { leads: true, slices: 1, ..Role::default() });
            (&ALONE, 1)
        });
        let nodes = window.start..window.start + len;
        self.found.resize(len, Role::default());
        self.roles[nodes.clone()].copy_from_slice(&self.found);
        Stage { pattern, nodes }
    }

    /// The results that a stage is sure to write from end to end.
    pub(crate) fn written(&self, Stage { nodes, .. }: &Stage) -> impl Iterator<Item = &Tensor<'static>> {
        let is_computed = |&index: &usize| index + 1 == nodes.end || self.roles[index].axis().is_some();
        let computed = nodes.clone().filter(is_computed).map(|index| &self.nodes[index]);
        computed.filter(|node| node.op.reads != Some(Reads::SetRows)).map(|node| &node.dst)
    }

    fn staged(&self) -> Staged<'_> {
        Staged { nodes: &self.nodes, roles: &self.roles, stages: &self.stages }
    }

    /// The program's steps from a stage on, if one starts there.
    pub(crate) fn walk<'a>(&'a self, stage: usize, context: &'a Context) -> Option<Walk<'a>> {
        Walk::new(self.program.as_ref()?, self.staged(), stage, context)
    }

    /// Computes a stage, with the caller leading.
    ///
    /// # Safety
    /// No other may be being computed.
    pub(crate) unsafe fn run(&self, Stage { pattern, nodes }: &Stage, context: &Context) -> Outcome {
        let graph = self.staged();
        // SAFETY: the caller's promise. Only nodes that have been checked are in stages.
        let members = unsafe { graph.members(nodes) };
        context.scope(|context| (pattern.run)(members, context)).map_err(|failure| failure.after(nodes.start))
    }

    /// A stage in words: its pattern, then each node with its result's size, and the axis along which it is cut.
    pub fn describe(&self, stage: &Stage) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            let is_prologue = self.program.as_ref().is_some_and(|program| program.has_in_prologue(stage.nodes.start));
            write!(f, "{}:", if is_prologue { "prologue" } else { stage.name() })?;
            for (member, index) in stage.nodes.clone().enumerate() {
                let (Node { op, dst, .. }, role) = (&self.nodes[index], &self.roles[index]);
                let axes = dst.ne.iter().rposition(|&len| len != 1).unwrap_or(0) + 1;
                write!(f, " {op:?}{}", format!("{:?}", &dst.ne[..axes]).replace(' ', ""))?;
                role.axis().map_or(Ok(()), |axis| write!(f, "/{axis}"))?;
                f.write_str(if role.opens_buffer(member) { "*" } else { "" })?;
            }
            Ok(())
        })
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stages.iter().try_for_each(|stage| writeln!(f, "{}", self.describe(stage)))
    }
}
