//! The graph walk.

use crate::context::Temporaries;
use crate::{Cap, Context, Error, Kernels, Node, Pool, Result, Team};
use ggml_fat_formats::DType;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};

/// What the program around the engine may offer it.
pub trait Host: Sync {
    /// Whether to stop. It is asked after each node, on the calling thread.
    fn aborted(&self) -> bool {
        false
    }

    /// Hears that a graph gets fewer threads than were asked for, unless the engine's last graph had the same cap.
    fn capped(&self, _cap: Cap) {}

    /// Quantises with the host's own search, so that the choices match its; false if it has none for `dtype`.
    fn quantize(&self, _dtype: DType, _values: &[f32], _bytes: &mut [u8]) -> bool {
        false
    }
}

/// A host that offers nothing.
pub struct NoHost;

impl Host for NoHost {}

/// The node at which a graph stopped, and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failure {
    /// The node's index.
    pub node: usize,
    /// The cause.
    pub error: Error,
}

/// Computes graphs with one tier's kernels, and keeps working memory between them.
pub struct Engine {
    kernels: &'static dyn Kernels,
    temporaries: Temporaries,
    cap: Option<Cap>,
}

impl Engine {
    /// An engine that has allocated nothing yet.
    pub fn new(kernels: &'static dyn Kernels) -> Self {
        Self { kernels, temporaries: Temporaries::default(), cap: None }
    }

    /// Checks and computes `nodes` in order on at most `threads` threads, and stops at the first failure. It never
    /// panics. Callers that share a pool take turns.
    pub fn compute(
        &mut self,
        nodes: &[Node],
        pool: &Pool,
        threads: usize,
        host: &dyn Host,
    ) -> std::result::Result<(), Failure> {
        pool.with_team(threads, |team, cap| {
            if let Some(cap) = cap.filter(|_| cap != self.cap) {
                host.capped(cap);
            }
            self.cap = cap;
            self.compute_on(nodes, team, host)
        })
    }

    /// Like [`compute`](Self::compute), on any team.
    pub fn compute_on(&mut self, nodes: &[Node], team: &dyn Team, host: &dyn Host) -> std::result::Result<(), Failure> {
        let temporaries = Mutex::new(std::mem::take(&mut self.temporaries));
        let mut context = Context { kernels: self.kernels, host, in_place: false, team, temporaries };
        let mut index = 0;
        let outcome = catch_unwind(AssertUnwindSafe(|| walk(nodes, &mut index, &mut context)));
        self.temporaries = context.temporaries.into_inner().unwrap_or_else(PoisonError::into_inner);
        outcome.unwrap_or(Err(Error::Internal)).map_err(|error| Failure { node: index, error })
    }
}

fn walk(nodes: &[Node], index: &mut usize, context: &mut Context) -> Result {
    while let Some(node) = nodes.get(*index) {
        if !node.dst.is_empty() {
            run(node, context)?;
        }
        if context.host.aborted() {
            return Err(Error::Aborted);
        }
        *index += 1;
    }
    Ok(())
}

fn run(node: &Node, context: &mut Context) -> Result {
    node.check()?;
    if node.sources().chain([&node.dst]).any(|tensor| tensor.address() == 0 && !tensor.is_empty()) {
        return Err(Error::Invalid("a tensor has no data"));
    }
    context.in_place = node.sources().any(|source| source.overlaps(&node.dst));
    context.temporaries.get_mut().unwrap_or_else(PoisonError::into_inner).release();
    if node.suits_threads() {
        (node.op.run)(node, context)
    } else {
        context.in_order(|context| (node.op.run)(node, context))
    }
}
