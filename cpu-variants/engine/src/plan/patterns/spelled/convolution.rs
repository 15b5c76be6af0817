//! `IM2COL` or `IM2COL_3D` and a `MUL_MAT` with the filters. Any of these may follow, in this order: the `CONT` that
//! brings the batch outside, a `SCALE`, a bias, and an `ADD` of another image.

use super::run::{Run, compute_apart, in_same_order, offer};
use crate::error::Result;
use crate::nodes::{Node, PARAMS, Term};
use crate::operators::conv::{self, ADDEND, BIAS, SCALE};
use crate::plan::members::Members;
use crate::tasks::Context;
use crate::tensors::{Tensor, reshaped, swapped};
use ggml_fat_formats::DType;

pub fn fuse<'a>(nodes: &'a [Node<'a>]) -> Option<(Node<'a>, usize)> {
    let (first, mut run) = (&nodes[0], Run::new(nodes));
    let solid = match first.op.term? {
        Term::Patches => false,
        Term::SolidPatches => true,
        _ => return None,
    };
    let (shape, mut image, [patch, x, y, z]) = (first.optional(0)?.ne, *first.optional(1)?, first.dst.ne);
    let weights = run.take(Term::Product, |node, patches| {
        let (rows, weights) = (node.optional(0)?, node.optional(1)?);
        let whole = rows.ne == [patch, x * y * z, 1, 1] && in_same_order(rows, patches) && patches.is_contiguous();
        (whole && node.optional(2).is_none() && weights.rows() == weights.ne[1]).then_some(weights)
    })?;
    let (filters, mut params) = (weights.ne[1], [0; PARAMS]);
    let (kernel, ne, batches);
    if solid {
        let channels = first.params[9] as usize;
        batches = image.ne[3] / channels;
        params[..10].copy_from_slice(&first.params[..10]);
        (params[10], params[11]) = (i32::try_from(batches).ok()?, i32::try_from(filters).ok()?);
        (kernel, ne) =
            ([shape[0], shape[1], shape[2], channels * filters], [x, y, z.checked_div(batches)?, filters * batches]);
    } else if first.params[6] == 1 {
        params[..6].copy_from_slice(&first.params[..6]);
        (kernel, ne, batches) = ([shape[0], shape[1], image.ne[2], filters], [x, y, filters, z], z);
    } else {
        params[..6].copy_from_slice(&[first.params[0], 1, first.params[2], 0, first.params[4], 1]);
        image = Some(swapped(&swapped(&image, 2, 3), 1, 2)).filter(|_| z == 1)?;
        (kernel, ne, batches) = ([shape[0], 1, image.ne[2], filters], [x, 1, filters, y], y);
    }

    // The product has the filters outermost, and a convolution has the batch there.
    let pixels = x * y * z / batches;
    let wanted = swapped(&reshaped(run.result(), [pixels, batches, filters, 1])?, 1, 2);
    if run.take(Term::Contiguous, |node, _| in_same_order(node.optional(0)?, &wanted).then_some(())).is_none()
        && batches > 1
    {
        return None;
    }
    params[SCALE] = run.scale().to_bits() as i32;
    let bias = run.per_channel(Term::Add, [pixels, filters]);
    let addend = run.take(Term::Add, other_term);

    let mut node = Node::new(&conv::FINISHED[usize::from(solid)], params, reshaped(run.result(), ne)?);
    node.set_source(0, reshaped(weights, kernel)?);
    node.set_source(1, Some(image).filter(|image| !image.is_empty() && image.address().is_multiple_of(4))?);
    bias.inspect(|&bias| node.set_source(BIAS, *bias));
    addend.and_then(|addend| reshaped(addend, ne)).inspect(|&addend| node.set_source(ADDEND, addend));
    node.check().ok().map(|()| (node, run.len))
}

/// What a sum of two tensors of one shape adds to `result`.
fn other_term<'a>(node: &'a Node<'a>, result: &Tensor) -> Option<&'a Tensor<'a>> {
    let [a, b] = [node.optional(0)?, node.optional(1)?];
    let (_, other) = [(a, b), (b, a)].into_iter().find(|(own, _)| in_same_order(own, result))?;
    (a.ne == b.ne && other.is_plain()).then_some(other)
}

/// Moves the image into the product's place, if the host has put both the product and the result over it. A staged
/// result would take as many new pages, and this takes none.
fn move_aside<'a>(node: &mut Node<'a>, members: &mut Members<'a>) -> Option<()> {
    let product = &members.nodes.get(1).filter(|_| members.nodes.len() > 2)?.dst;
    let image = *node.optional(1).filter(|image| image.overlaps(&node.dst) && image.overlaps(product))?;
    let others = [0, BIAS, ADDEND].into_iter().filter_map(|index| node.optional(index));
    let is_free = !others.chain([&node.dst]).any(|other| other.overlaps(product));
    let moved = product.view(0, image.dtype, image.ne, image.nb).ok().filter(|_| is_free)?;
    let bytes = product.view(0, DType::I8, [image.extent(), 1, 1, 1], [1, 0, 0, 0]).ok()?;
    members.output(bytes, [&image]).fill_from(&image);
    node.set_source(1, moved);
    Some(())
}

pub fn compute<'a>(mut node: Node<'a>, mut members: Members<'a>, context: &'a Context) -> Result {
    move_aside(&mut node, &mut members);
    // SAFETY: only the fused node is computed.
    unsafe { offer(&members, &node, context) };
    let clashes = |index| {
        let source = node.optional(index);
        source.is_some_and(|source| source.overlaps(&node.dst) && !(index == ADDEND && source.coincides(&node.dst)))
    };
    let clashes = (0..=ADDEND).any(clashes);
    compute_apart(node, clashes, members, context)
}
