//! Weights of a type that only the host can decode. They become floats each time they are used, which is slow, but
//! lets a model run that is newer than we are.

use super::graph::Setup;
use super::types::{Handle, Tensor, ToFloat};
use ggml_fat_engine::{self as engine, Engine, Error, Node};
use ggml_fat_formats::DType;
use std::ffi::c_int;

struct Job<'a> {
    weights: &'a Tensor,
    decoder: ToFloat,
    floats: *mut f32,
    /// The axis along which the node picks by index, and what it picks. Nothing else is decoded, or read.
    picked: Option<(usize, Vec<bool>)>,
}

/// Decodes source 0 of `from`, and computes `node` with it.
pub(super) fn compute(
    from: &Tensor,
    mut node: Node,
    decoder: ToFloat,
    engine: &mut Engine,
    setup: &Setup,
) -> Result<(), Error> {
    node.check()?;
    if (0..from.src.len()).filter_map(|index| from.source(index)).any(|source| source.data.is_null()) {
        return Err(Error::Invalid("a tensor has no data"));
    }
    let (weights, shape) = (from.source(0).ok_or(Error::MissingSource(0))?, *node.source(0)?);
    let picks = match node.op.name() {
        "GET_ROWS" => from.source(1).map(|indices| (1, indices)),
        "MUL_MAT_ID" => from.source(2).map(|indices| (2, indices)),
        _ => None,
    };
    let picked = picks.map(|(axis, indices)| (axis, picked(indices, shape.ne[axis])));
    // Pages that are never written cost nothing.
    let mut memory = Vec::<f32>::new();
    memory.try_reserve_exact(shape.len()).map_err(|_| Error::OutOfMemory(shape.extent()))?;
    let job = Job { weights, decoder, floats: memory.as_mut_ptr(), picked };
    setup.call(engine, decode, std::ptr::null_mut(), (&raw const job).cast_mut().cast())?;
    // SAFETY: the memory has the view's size, and outlives the node's run.
    node.set_source(0, unsafe { engine::Tensor::new(job.floats.cast(), DType::F32, weights.ne, shape.nb) }?);
    setup.run_one(engine, &node)
}

/// Which of `0..len` are among the indices. The engine reports any that is out of range.
fn picked(indices: &Tensor, len: usize) -> Vec<bool> {
    let mut picked = vec![false; len];
    for index in 0..indices.ne.iter().product::<i64>() as usize {
        // SAFETY: the element is inside the tensor, and is an integer of at least 32 bits, low bytes first.
        let value = unsafe { indices.data.byte_add(offset(indices, 0, index).0).cast::<u32>().read_unaligned() };
        if let Some(slot) = picked.get_mut(value as usize) {
            *slot = true;
        }
    }
    picked
}

/// The byte offset and coordinates of item number `index`, counted over the axes from `first` on.
fn offset(tensor: &Tensor, first: usize, mut index: usize) -> (usize, [usize; 4]) {
    let mut at = [0; 4];
    for axis in first..4 {
        at[axis] = index % tensor.ne[axis] as usize;
        index /= tensor.ne[axis] as usize;
    }
    ((0..4).map(|axis| at[axis] * tensor.nb[axis]).sum(), at)
}

unsafe extern "C" fn decode(_: Handle, thread: c_int, threads: c_int, job: Handle) {
    // SAFETY: `compute` passes its job, which outlives the call.
    let Job { weights, decoder, floats, picked } = unsafe { &*job.cast::<Job>() };
    let rows = weights.ne[1..].iter().product::<i64>() as usize;
    for row in rows * thread as usize / threads as usize..rows * (thread as usize + 1) / threads as usize {
        let (offset, at) = offset(weights, 1, row);
        if picked.as_ref().is_none_or(|(axis, picked)| picked[at[*axis]]) {
            // SAFETY: the row is inside both tensors, and is this thread's alone.
            unsafe { decoder(weights.data.byte_add(offset), floats.add(row * weights.ne[0] as usize), weights.ne[0]) };
        }
    }
}
