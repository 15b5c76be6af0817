//! Keeping plans and memory from one graph to the next.

use super::account::Counted;
use super::pages::{Pages, enlarge};
use super::run::run;
use super::{Account, Host};
use crate::error::{Error, Failure, Outcome, Result};
use crate::nodes::Node;
use crate::plan::{Plan, Plans, Revision};
use crate::tasks::{Context, Temporaries};
use crate::threads::{Cap, Pool, Team};
use ggml_fat_kernels::Kernels;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

/// Computes graphs with one tier's kernels, and keeps their plans and working memory.
pub struct Engine {
    kernels: &'static dyn Kernels,
    plans: Plans,
    /// Whether the present graph has no node yet, and so no plan.
    is_blank: bool,
    graphs: u64,
    begun: Instant,
    pages: Pages,
    temporaries: Mutex<Temporaries>,
    cap: Option<Cap>,
}

impl Engine {
    /// An engine that has allocated nothing yet.
    pub fn new(kernels: &'static dyn Kernels) -> Self {
        let (plans, pages, temporaries) = Default::default();
        Self { kernels, plans, is_blank: true, graphs: 0, begun: Instant::now(), pages, temporaries, cap: None }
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
        self.temporaries.lock().unwrap_or_else(PoisonError::into_inner).bytes()
    }

    /// Starts a graph.
    pub fn begin(&mut self) {
        self.begun = Instant::now();
        self.is_blank = true;
        self.graphs += 1;
    }

    /// How many graphs have been started.
    pub fn graphs(&self) -> u64 {
        self.graphs
    }

    /// Whether the present graph is not the one before it again, as when the parts of a split model take turns.
    pub fn takes_turns(&self) -> bool {
        self.plans.is_one_of_several()
    }

    /// Starts the time of a graph that may turn out to be the present one, which can then be [run](Self::run) as it is.
    pub fn start_clock(&mut self) {
        self.begun = Instant::now();
    }

    /// Adds a node to the graph.
    #[inline]
    pub fn push(&mut self, node: &Node<'static>) -> Result {
        if std::mem::take(&mut self.is_blank) {
            self.plans.begin(node);
        }
        self.plans.current_mut().push(node)
    }

    /// Makes `nodes` the graph.
    pub fn load(&mut self, nodes: &[Node<'static>]) -> Outcome {
        self.begin();
        nodes.iter().enumerate().try_for_each(|(node, next)| self.push(next).map_err(|error| Failure { node, error }))
    }

    /// [Loads](Self::load) and [runs](Self::run) a graph.
    pub fn compute(&mut self, nodes: &[Node<'static>], pool: &Pool, threads: usize, host: &dyn Host) -> Outcome {
        self.load(nodes)?;
        self.run(pool, threads, host)
    }

    /// Checks and computes the graph on at most `threads` threads. If a node fails, those before it have been computed.
    /// It never panics. Callers that share a pool take turns.
    pub fn run(&mut self, pool: &Pool, threads: usize, host: &dyn Host) -> Outcome {
        let read = Instant::now();
        pool.with_team(threads, self.takes_turns(), |team, cap| {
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
        let (counted, listener) = (Counted::new(team), host.listener());
        let counted = listener.map(|_| &counted);
        let quantizer = |dtype, values: &[f32], bytes: &mut [u8]| host.quantize(dtype, values, bytes);
        let context =
            Context::new(self.kernels, counted.map_or(team, |counted| counted), &quantizer, &mut self.temporaries);
        let (plan, node) = (self.plans.current_mut(), Cell::new(0));
        if self.is_blank {
            plan.begin();
        }
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let start = Instant::now();
            plan.update(&context)?;
            let (threads, reading, planning) = (team.threads(), read - self.begun, start.elapsed());
            self.pages.settle(plan.nodes(), plan.revision() != Revision::Kept, &context, host)?;
            if plan.revision() == Revision::New {
                enlarge(plan);
            }
            counted.map(Counted::restart);
            let outcome = run(plan, &context, host, counted, &node);
            if let Some((listen, counted)) = listener.zip(counted) {
                listen(&Account { plan, threads, reading, planning, stages: counted.restart() });
            }
            outcome.and(plan.refusal().map_or(Ok(()), Err))
        }));
        let outcome = outcome.unwrap_or(Err(Failure { node: node.get(), error: Error::Internal }));
        if outcome.is_err() {
            self.plans.current_mut().forget();
            self.temporaries.get_mut().unwrap_or_else(PoisonError::into_inner).abandon();
        }
        outcome
    }
}
