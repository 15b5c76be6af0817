//! The executor: the calling thread takes a plan's stages in turn.

use crate::account::Counted;
use crate::context::Temporaries;
use crate::pages::Pages;
use crate::plan::Plans;
use crate::{Account, Cap, Context, Error, Failure, Host, Kernels, Node, Outcome, Plan, Pool, Result, Revision, Team};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// Computes graphs with one tier's kernels, and keeps their plans and working memory.
pub struct Engine {
    kernels: &'static dyn Kernels,
    plans: Plans,
    /// Whether the present graph has no node yet, and so no plan.
    is_blank: bool,
    begun: Instant,
    pages: Pages,
    temporaries: Temporaries,
    cap: Option<Cap>,
}

impl Engine {
    /// An engine that has allocated nothing yet.
    pub fn new(kernels: &'static dyn Kernels) -> Self {
        let (plans, pages, temporaries) = Default::default();
        Self { kernels, plans, is_blank: true, begun: Instant::now(), pages, temporaries, cap: None }
    }

    /// The present graph, and the stages of the last that ran.
    pub fn plan(&self) -> &Plan {
        self.plans.current()
    }

    /// Whether the present graph has no node.
    pub fn is_blank(&self) -> bool {
        self.is_blank
    }

    /// The memory that it keeps for temporary tensors.
    pub fn temporary_bytes(&self) -> usize {
        self.temporaries.bytes()
    }

    /// Starts a graph.
    pub fn begin(&mut self) {
        self.begun = Instant::now();
        self.is_blank = true;
    }

    /// Adds a node to the graph.
    #[inline]
    pub fn push(&mut self, node: &Node) -> Result {
        if std::mem::take(&mut self.is_blank) {
            self.plans.begin(node);
        }
        self.plans.current_mut().push(node)
    }

    /// Makes `nodes` the graph.
    pub fn load(&mut self, nodes: &[Node]) -> Outcome {
        self.begin();
        nodes.iter().enumerate().try_for_each(|(node, next)| self.push(next).map_err(|error| Failure { node, error }))
    }

    /// [Loads](Self::load) and [runs](Self::run) a graph.
    pub fn compute(&mut self, nodes: &[Node], pool: &Pool, threads: usize, host: &dyn Host) -> Outcome {
        self.load(nodes)?;
        self.run(pool, threads, host)
    }

    /// Checks and computes the graph on at most `threads` threads. If a node fails, those before it have been computed.
    /// It never panics. Callers that share a pool take turns.
    pub fn run(&mut self, pool: &Pool, threads: usize, host: &dyn Host) -> Outcome {
        let read = Instant::now();
        pool.with_team(threads, self.plans.is_one_of_several(), |team, cap| {
            if let Some(cap) = cap.filter(|_| cap != self.cap) {
                host.capped(cap);
            }
            self.cap = cap;
            self.execute(team, host, read)
        })
    }

    /// Like [`run`](Self::run), on any team.
    pub fn run_on(&mut self, team: &dyn Team, host: &dyn Host) -> Outcome {
        self.execute(team, host, Instant::now())
    }

    fn execute(&mut self, team: &dyn Team, host: &dyn Host, read: Instant) -> Outcome {
        let (counted, listener) = (Counted { team, spent: Mutex::default() }, host.listener());
        let team = if listener.is_some() { &counted } else { team };
        let temporaries = Mutex::new(std::mem::take(&mut self.temporaries));
        let context = Context { kernels: self.kernels, host, in_place: false, team, temporaries };
        let (plan, mut node) = (self.plans.current_mut(), 0);
        if self.is_blank {
            plan.begin();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let start = Instant::now();
            plan.update();
            let (threads, reading, planning) = (team.threads(), read - self.begun, start.elapsed());
            let mut account = Account { plan, threads, reading, planning, stages: Vec::new() };
            self.pages.settle(plan.nodes(), plan.revision() != Revision::Kept, &context)?;
            let outcome = plan.stages().iter().try_for_each(|stage| {
                let start = listener.map(|_| Instant::now());
                node = stage.nodes.start;
                context.release_temporaries();
                plan.run(stage, &context)?;
                account.stages.extend(start.map(|start| counted.take(start.elapsed())));
                if host.aborted() { Err(Failure { node, error: Error::Aborted }) } else { Ok(()) }
            });
            listener.inspect(|listen| listen(&account));
            outcome.and(plan.refusal().map_or(Ok(()), Err))
        }));
        let outcome = outcome.unwrap_or(Err(Failure { node, error: Error::Internal }));
        self.temporaries = context.temporaries.into_inner().unwrap_or_else(PoisonError::into_inner);
        if outcome.is_err() {
            self.plans.current_mut().forget();
            self.temporaries.abandon();
        }
        outcome
    }
}
