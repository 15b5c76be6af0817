//! From a host's node to the engine's. This runs for every node of every token: it neither allocates nor locks.

use super::Host;
use super::buffers::Usage;
use super::names::{Meaning, Type};
use super::types::{Tensor, ToFloat};
use super::unpacked::has_whole_strips;
use super::versions::Rule;
use ggml_fat_engine::{self as engine, Error, MAX_SOURCES, Node, Op, Storage};
use ggml_fat_formats::DType;
use std::ptr;

/// `GGML_ROPE_TYPE_IMROPE`, and the engine's mode for what ollama means by it.
const INTERLEAVED: i32 = 40;
const INTERLEAVED_OR_FIRST: i32 = 1040;

/// Why a node is refused or fails.
pub(super) enum Cause<'a> {
    UnknownOperator,
    /// This tensor's type is not known.
    UnknownType(&'a Tensor),
    /// The application registered the operator, and computes it itself.
    Extension,
    Engine(Error),
}

impl From<Error> for Cause<'_> {
    fn from(error: Error) -> Self {
        Self::Engine(error)
    }
}

impl Cause<'_> {
    pub fn describe(&self, host: &Host) -> String {
        match self {
            Self::UnknownOperator => "the operator is unknown".to_owned(),
            Self::UnknownType(tensor) => format!("type {} is unknown", host.type_name(tensor)),
            Self::Extension => "it is an extension, which the application must compute".to_owned(),
            Self::Engine(error) => error.to_string(),
        }
    }
}

/// What is left to do for a translated node, besides giving it to the engine.
#[derive(Clone, Copy)]
pub(super) enum Chore {
    None,
    /// Source 0 has a foreign type, and stands in the node as floats that are still to be decoded.
    Decode(ToFloat),
    /// An operand is packed, and the engine cannot use it so.
    Unpack,
    /// The result ends in this many snapshots, which the host wants in the opposite order.
    ReverseSnapshots(usize),
}

/// The engine's operator for a node, or none if the node changes no data.
#[inline]
pub(super) fn operator<'a>(host: &Host, from: &Tensor) -> Result<Option<(&'static Op, Rule)>, Cause<'a>> {
    match host.meaning(from) {
        Meaning::Compute(op, rule) => Ok((!from.ne.contains(&0)).then_some((op, rule))),
        Meaning::View => Ok(None),
        Meaning::Family(_) | Meaning::Unknown => Err(Cause::UnknownOperator),
    }
}

/// Overwrites `node` with `from`, whose [`operator`] is given.
#[inline]
pub(super) fn translate<'a>(
    host: &Host,
    from: &'a Tensor,
    (op, rule): (&'static Op, Rule),
    node: &mut Node,
) -> Result<Chore, Cause<'a>> {
    node.reset(op, from.params, view(host, from)?);
    let mut chore = Chore::None;
    for index in 0..MAX_SOURCES {
        let Some(source) = from.source(index) else { continue };
        match view(host, source) {
            Ok(source) => node.set_source(index, source),
            Err(Cause::UnknownType(_)) if index == 0 => chore = stand_in(host, source, node)?,
            Err(cause) => return Err(cause),
        }
    }
    if !mark_weights(host, from, node) {
        chore = Chore::Unpack;
    }
    match rule {
        Rule::ScanSnapshots if node.params[0] == 0 => node.params[0] = 1,
        Rule::DeltaSnapshots if node.params[0] == 0 => return Ok(old_delta_net(node)?),
        Rule::Int8Product if node.source(0)?.dtype == DType::I8 => {
            node.op = host.names.int8_product.ok_or(Cause::UnknownOperator)?;
            if node.source(1)?.dtype == DType::I8 && node.params[4] == 0 {
                node.params[4] = node.params[2].max(1);
            }
        }
        Rule::OllamaRope if node.params[2] == INTERLEAVED => node.params[2] = INTERLEAVED_OR_FIRST,
        Rule::Extension if host.is_extension(from) => return Err(Cause::Extension),
        _ => {}
    }
    Ok(chore)
}

/// Tells a product what its weights are. Says whether the engine can use every operand where it lies.
#[inline]
fn mark_weights(host: &Host, from: &Tensor, node: &mut Node) -> bool {
    // Only quantised tensors are packed.
    let packed_as = |tensor: Option<&Tensor>, view: Option<&engine::Tensor>| {
        let packed = host.packed().filter(|_| view.is_some_and(|view| view.dtype.is_quantized()))?;
        Some((packed, packed.packed_type(tensor?)?))
    };
    let source = |index: usize| packed_as(from.source(index), node.optional(index));
    if packed_as(Some(from), Some(&node.dst)).is_some() || (1..MAX_SOURCES).any(|index| source(index).is_some()) {
        return false;
    }
    let Some((weights, view)) = from.source(0).zip(node.optional(0).copied()) else { return true };
    let storage = match source(0) {
        Some((packed, dtype)) if node.takes_packed_weights() && has_whole_strips(packed, weights, dtype) => {
            Storage::Packed
        }
        Some(_) => return false,
        None if node.op.is_product() && host.is_for(weights, Usage::Weights) => Storage::Weights,
        None => return true,
    };
    node.set_source(0, view.stored_as(storage));
    true
}

#[inline]
pub(super) fn view<'a>(host: &Host, tensor: &'a Tensor) -> Result<engine::Tensor, Cause<'a>> {
    let Type::Known(dtype) = host.type_of(tensor) else { return Err(Cause::UnknownType(tensor)) };
    // SAFETY: the host allocates all that a tensor spans, and leaves it alone while its graph is computed.
    let mut view = unsafe { engine::Tensor::new(tensor.data, dtype, tensor.ne, tensor.nb) }?;
    view.origin = ptr::from_ref(tensor).cast_mut().cast();
    Ok(view)
}

/// Puts floats with no data yet in the place of weights that only the host can decode.
#[cold]
fn stand_in<'a>(host: &Host, weights: &'a Tensor, node: &mut Node) -> Result<Chore, Cause<'a>> {
    let reads_values = ["MUL_MAT", "MUL_MAT_ID", "GET_ROWS", "CPY", "DUP"].contains(&node.op.name());
    let decoder = host.decoder(weights).filter(|_| reads_values).ok_or(Cause::UnknownType(weights))?;
    let nb = engine::Tensor::packed_strides(DType::F32, weights.ne.map(|n| n as usize));
    // SAFETY: there is no data.
    node.set_source(0, unsafe { engine::Tensor::new(ptr::null_mut(), DType::F32, weights.ne, nb) }?);
    Ok(Chore::Decode(decoder))
}

/// Before 0.15 the state was any shape with the right size, or `[size * size * heads, snapshots, sequences]`, of
/// which only the first snapshot is read.
fn old_delta_net(node: &mut Node) -> Result<Chore, Error> {
    let ([size, heads, _, sequences], state) = (node.source(2)?.ne, *node.source(5)?);
    let floats = size * size * heads;
    let snapshots = state.len().checked_div(floats * sequences).unwrap_or(0);
    if state.extent() != 4 * state.len() || !state.nb.is_sorted() {
        return Err(Error::Unsupported("a contiguous state"));
    }
    let nb = [4, 4 * size, 4 * size * size, 4 * floats * snapshots];
    node.set_source(5, state.view(0, state.dtype, [size, size, heads, sequences], nb)?);
    node.params[0] = snapshots as i32;
    Ok(if snapshots > 1 { Chore::ReverseSnapshots(snapshots) } else { Chore::None })
}

/// Does [`Chore::ReverseSnapshots`] for a node that has been computed.
pub(super) fn reverse_snapshots(node: &Node, count: usize) -> Result<(), Error> {
    let bytes = 4 * node.source(5)?.len();
    let start = node.dst.extent().checked_sub(count * bytes).ok_or(Error::Internal)?;
    // SAFETY: the range is the end of the result, which the engine has finished writing.
    let mut rest = unsafe { std::slice::from_raw_parts_mut((node.dst.address() + start) as *mut u8, count * bytes) };
    while rest.len() >= 2 * bytes {
        let (first, after) = rest.split_at_mut(bytes);
        let (middle, last) = after.split_at_mut(after.len() - bytes);
        first.swap_with_slice(last);
        rest = middle;
    }
    Ok(())
}
