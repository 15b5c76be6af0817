//! Nodes that use a packed tensor in any other way than as the weights of a product. They work on plain copies, which is
//! slow, but hosts pack only what they mean to multiply.

use super::buffers::PackedType;
use super::types::Tensor;
use ggml_fat_engine::{self as engine, Error, MAX_SOURCES, Node, Storage};
use ggml_fat_formats::DType;

/// Whether a view of a packed tensor has whole strips of its rows, so that a product can read it where it lies.
#[inline]
pub(super) fn has_whole_strips(packed: &PackedType, view: &Tensor, dtype: DType) -> bool {
    let owner = view.owner();
    if std::ptr::eq(view, owner) {
        return true;
    }
    let rows = packed.strip_rows(dtype, owner);
    let starts = [view.data.addr().wrapping_sub(owner.data.addr()), view.nb[2], view.nb[3]];
    (view.dtype, view.ne[0], &view.nb[..2]) == (owner.dtype, owner.ne[0], &owner.nb[..2])
        && (view.ne[1] as usize).is_multiple_of(rows)
        && starts.iter().all(|start| start.is_multiple_of(rows * owner.nb[1]))
}

/// Has `compute` do `node`, which was translated `from` the host's, with a copy of each operand that is packed.
pub(super) fn compute(
    packed: &PackedType,
    from: &Tensor,
    mut node: Node,
    compute: impl FnOnce(&Node) -> Result<(), Error>,
) -> Result<(), Error> {
    let copy = |tensor: &Tensor, view: &mut engine::Tensor| {
        if packed.packed_type(tensor).is_none() || tensor.data.is_null() {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(view.extent()).map_err(|_| Error::OutOfMemory(view.extent()))?;
        bytes.resize(view.extent(), 0);
        // SAFETY: the view is of the tensor's own bytes, and its copy outlives the node's run.
        unsafe {
            packed.read(tensor, 0, &mut bytes);
            let (origin, ne) = (view.origin, view.ne.map(|len| len as i64));
            *view = engine::Tensor::new(bytes.as_mut_ptr().cast(), view.dtype, ne, view.nb)?;
            (view.origin, view.storage) = (origin, Storage::Weights);
        }
        Ok::<_, Error>(Some(bytes))
    };
    let (result, mut sources) = (copy(from, &mut node.dst)?, Vec::new());
    for index in 0..MAX_SOURCES {
        if let Some((source, mut view)) = from.source(index).zip(node.optional(index).copied()) {
            // A source that is the result stays so, for operators that work in place.
            if result.is_some() && (source.data, source.ne, source.nb) == (from.data, from.ne, from.nb) {
                view = node.dst;
            } else {
                sources.push(copy(source, &mut view)?);
            }
            node.set_source(index, view);
        }
    }
    compute(&node)?;
    // SAFETY: these are the bytes that were read, and the engine has finished with them.
    result.inspect(|bytes| unsafe { packed.write(from, 0, bytes) });
    Ok(())
}
