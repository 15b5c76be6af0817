//! Computing a host's graph.

use super::ahead::Reordered;
use super::buffers::Usage;
use super::repeat::LastGraph;
use super::translate::{self, Cause, Chore};
use super::types::{AbortCallback, CustomOp, Handle, Level, Tensor, status};
use super::uses::Uses;
use super::{Host, foreign, unpacked};
use crate::record::Recorder;
use ggml_fat_engine::{self as engine, Account, Cap, Engine, Error, Failure, Node, PARAMS, Pool};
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

    fn unplaced(&self, cause: &std::io::Error) {
        self.host.log_once(Level::Warning, &format!("some weights cannot move to their threads' NUMA node: {cause}"));
    }

    fn listener(&self) -> Option<&dyn Fn(&Account)> {
        super::profile::listener().or_else(crate::plans::listener)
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
    fn goes_singly(&self) -> bool {
        self.reference || self.recorder.is_some()
    }

    pub fn run_one(&self, engine: &mut Engine, node: &Node) -> Result<(), Error> {
        engine.compute(std::slice::from_ref(node), self.pool, self.threads, self).map_err(|failure| failure.error)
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

/// Computes a graph's nodes, and gives ggml's status.
pub(super) fn compute<'a>(
    (engine, last): &mut (Engine, LastGraph),
    graph: impl Iterator<Item = &'a Tensor> + Clone,
    uses: &Uses<'a>,
    setup: &Setup,
) -> i32 {
    engine.start_clock();
    let outcome = if !setup.goes_singly() && last.is(graph.clone(), uses, setup.host, engine) {
        run_given(engine, setup)
    } else {
        let before = engine.graphs();
        hand_over(engine, graph.clone(), Uses { ..*uses }, setup).inspect(|()| {
            if engine.graphs() == before + 1 && !engine.is_blank() {
                last.keep(graph, uses, setup.host, engine);
            }
        })
    };
    outcome.map_or_else(|(node, cause)| setup.report(node, &cause), |()| status::SUCCESS)
}

/// Gives the nodes to the engine as one graph, or as several around those that must be computed alone.
fn hand_over<'a>(
    engine: &mut Engine,
    graph: impl Iterator<Item = &'a Tensor> + Clone,
    mut uses: Uses<'a>,
    setup: &Setup,
) -> Result<(), Fault<'a>> {
    let (host, singly) = (setup.host, setup.goes_singly());
    let mut node = None;
    engine.begin();
    let wanted = graph.filter(|node| !host.dialect.compute_flag || node.flags & Tensor::COMPUTE != 0);
    let mut graph = Reordered::new(host, Host::is_for, wanted, !singly);
    while let Some((from, has_one_reader)) = graph.next(Some(&uses)) {
        // A graph's tensors lie one after another, and have left the caches since the last token.
        for line in (0..size_of::<Tensor>() + 64).step_by(64) {
            ggml_fat_kernels::prefetch(std::slice::from_ref(from), 8 * size_of::<Tensor>() + line);
        }
        let blame = |cause| (from, cause);
        let Some(operator) = translate::operator(host, from).map_err(blame)? else { continue };
        let node = node.get_or_insert_with(|| Node::new(operator.0, [0; PARAMS], engine::Tensor::EMPTY));
        let chore = translate::translate(host, from, operator, node).map_err(blame)?;
        node.consumes = uses.consumes(from, host.is_for(from, Usage::Compute));
        node.readers = node.skippable_from().map_or(has_one_reader.into(), |offset| graph.readers(&uses, from, offset));
        if singly || !matches!(chore, Chore::None) {
            run_given(engine, setup)?;
            run_alone(engine, node, from, chore, setup).map_err(|error| blame(error.into()))?;
            engine.begin();
        } else {
            engine.push(node).map_err(|error| blame(error.into()))?;
        }
    }
    run_given(engine, setup)
}

fn run_given<'a>(engine: &mut Engine, setup: &Setup) -> Result<(), Fault<'a>> {
    if engine.is_blank() {
        return Ok(());
    }
    engine.run(setup.pool, setup.threads, setup).map_err(|Failure { node, error }| {
        // SAFETY: the origin is the tensor from which this call translated the node.
        (unsafe { &*engine.plan().nodes()[node].dst.origin.cast::<Tensor>() }, error.into())
    })
}

fn run_alone(engine: &mut Engine, node: &Node, from: &Tensor, chore: Chore, setup: &Setup) -> Result<(), Error> {
    let mut run = || match chore {
        Chore::Decode(decoder) => foreign::compute(from, node.clone(), decoder, engine, setup),
        Chore::Unpack => {
            let packed = setup.host.packed().ok_or(Error::Internal)?;
            unpacked::compute(packed, from, node.clone(), |node| setup.run_one(engine, node))
        }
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
