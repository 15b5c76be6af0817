//! Computing a host's graph.

use super::translate::{self, Cause, Chore};
use super::types::{AbortCallback, CustomOp, Handle, Level, Tensor, status};
use super::{Host, foreign};
use crate::record::Recorder;
use ggml_fat_engine::{self as engine, Cap, Engine, Error, Failure, Kernels, Node, PARAMS, Pool};
use ggml_fat_formats::DType;

/// The threads and callbacks with which one graph is computed.
pub(super) struct Setup<'a> {
    pub host: &'a Host,
    pub pool: &'a Pool,
    pub threads: usize,
    pub abort: Option<(AbortCallback, Handle)>,
    /// Whether to hand over one node at a time, so that the engine combines none.
    pub reference: bool,
    pub recorder: Option<&'a Recorder>,
}

// SAFETY: the abort callback's data is used only on the calling thread.
unsafe impl Sync for Setup<'_> {}

impl engine::Host for Setup<'_> {
    #[inline]
    fn aborted(&self) -> bool {
        // SAFETY: the host gave us the callback and its data together.
        self.abort.is_some_and(|(callback, data)| unsafe { callback(data) })
    }

    fn capped(&self, Cap { asked, used, limit }: Cap) {
        self.host.log_once(Level::Warning, &format!("{asked} threads asked for, {used} used: {limit}"));
    }

    fn quantize(&self, dtype: DType, values: &[f32], bytes: &mut [u8]) -> bool {
        let fits = values.len().is_multiple_of(dtype.block_len()) && bytes.len() == dtype.row_bytes(values.len());
        let Some(quantizer) = self.host.quantizer(dtype).filter(|_| fits) else { return false };
        // SAFETY: the lengths match.
        unsafe { quantizer(values.as_ptr(), bytes.as_mut_ptr().cast(), values.len() as i64) };
        true
    }
}

impl Setup<'_> {
    fn run(&self, engine: &mut Engine, nodes: &[Node]) -> Result<(), Failure> {
        engine.compute(nodes, self.pool, self.threads, self)
    }

    pub fn run_one(&self, engine: &mut Engine, node: &Node) -> Result<(), Error> {
        self.run(engine, std::slice::from_ref(node)).map_err(|failure| failure.error)
    }

    /// Calls a custom operator's function once for each thread.
    pub fn call(&self, engine: &mut Engine, function: CustomOp, result: Handle, data: Handle) -> Result<(), Error> {
        const EVERY_THREAD: i32 = -1;
        let halves = |address: usize| [address as i32, (address >> 32) as i32];
        let mut params = [0; PARAMS];
        params[..6]
            .copy_from_slice([halves(function as usize), [EVERY_THREAD, 0], halves(data as usize)].as_flattened());
        // The engine skips a node with an empty result, so this one has a result that nobody looks at.
        let mut unused = 0_f32;
        // SAFETY: the float outlives the node.
        let mut dst = unsafe { engine::Tensor::new((&raw mut unused).cast(), DType::F32, [1; 4], [4; 4]) }?;
        dst.origin = if result.is_null() { (&raw mut unused).cast() } else { result };
        let node = Node::new(self.host.names.custom.ok_or(Error::Internal)?, params, dst);
        self.run_one(engine, &node)
    }

    /// Logs why a node failed, and gives ggml's status for it.
    pub fn report(&self, node: &Tensor, cause: &Cause) -> i32 {
        if matches!(cause, Cause::Engine(Error::Aborted)) {
            return status::ABORTED;
        }
        let (operator, name, why) = (self.host.operator_name(node), node.name(), cause.describe(self.host));
        self.host.log(Level::Error, &format!("cannot compute {operator} for tensor '{name}': {why}"));
        if matches!(cause, Cause::Engine(Error::OutOfMemory(_))) { status::ALLOC_FAILED } else { status::FAILED }
    }
}

/// The host's node that failed, and why.
type Fault<'a> = (&'a Tensor, Cause<'a>);

/// An engine, and the memory for its nodes, which is kept from graph to graph.
pub(super) struct Walker {
    pub engine: Engine,
    nodes: Vec<Node>,
}

impl Walker {
    pub fn new(kernels: &'static dyn Kernels) -> Self {
        Self { engine: Engine::new(kernels), nodes: Vec::new() }
    }

    /// Computes a graph's nodes, and gives ggml's status.
    pub fn compute<'a>(&mut self, graph: impl Iterator<Item = &'a Tensor>, setup: &Setup) -> i32 {
        self.walk(graph, setup).map_or_else(|(node, cause)| setup.report(node, &cause), |()| status::SUCCESS)
    }

    fn walk<'a>(&mut self, graph: impl Iterator<Item = &'a Tensor>, setup: &Setup) -> Result<(), Fault<'a>> {
        let (host, singly) = (setup.host, setup.reference || setup.recorder.is_some());
        let mut waiting = 0;
        for from in graph.filter(|node| !host.dialect.compute_flag || node.flags & Tensor::COMPUTE != 0) {
            let blame = |cause| (from, cause);
            let Some(operator) = translate::operator(host, from).map_err(blame)? else { continue };
            if waiting == self.nodes.len() {
                let memory = Error::OutOfMemory(2 * waiting * size_of::<Node>());
                self.nodes.try_reserve(1).map_err(|_| blame(memory.into()))?;
                self.nodes.push(Node::new(operator.0, [0; PARAMS], engine::Tensor::EMPTY));
            }
            let chore = translate::translate(host, from, operator, &mut self.nodes[waiting]).map_err(blame)?;
            if singly || !matches!(chore, Chore::None) {
                self.run_first(waiting, setup)?;
                self.run_alone(waiting, from, chore, setup).map_err(|error| blame(error.into()))?;
                waiting = 0;
            } else {
                waiting += 1;
            }
        }
        self.run_first(waiting, setup)
    }

    fn run_first<'a>(&mut self, count: usize, setup: &Setup) -> Result<(), Fault<'a>> {
        if count == 0 {
            return Ok(());
        }
        setup.run(&mut self.engine, &self.nodes[..count]).map_err(|Failure { node, error }| {
            // SAFETY: the origin is the tensor from which this walk translated the node.
            (unsafe { &*self.nodes[node.min(count - 1)].dst.origin.cast::<Tensor>() }, error.into())
        })
    }

    fn run_alone(&mut self, index: usize, from: &Tensor, chore: Chore, setup: &Setup) -> Result<(), Error> {
        let (node, engine) = (&self.nodes[index], &mut self.engine);
        let mut run = || match chore {
            Chore::Decode(decoder) => foreign::compute(from, node.clone(), decoder, engine, setup),
            Chore::ReverseSnapshots(count) => {
                setup.run_one(engine, node).and_then(|()| translate::reverse_snapshots(node, count))
            }
            Chore::None => setup.run_one(engine, node),
        };
        match setup.recorder {
            Some(recorder) => recorder.record(node, setup.host.is_kind(from), &from.name(), run),
            None => run(),
        }
    }
}
