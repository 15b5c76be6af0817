//! Products of the same activations, with what follows them: Q, K and V with their norms, rotations and cache writes;
//! gate and up with their GLU; a product with its bias, its experts' weights and its residual.

use crate::error::{Outcome, Result};
use crate::nodes::Node;
use crate::operators::matmul::{is_block_product, target};
use crate::plan::banded::{Banded, FirstFailure};
use crate::plan::banding::Banding;
use crate::plan::members::{Members, Role};
use crate::plan::stage::Pattern;
use crate::product::Epilogue;
use crate::product::{Product, Target};
use crate::tasks::Context;
use crate::tensors::Output;
use ggml_fat_formats::DType;

pub const PATTERN: Pattern = Pattern { name: "products", find, run };

/// With up to this many columns, a band of rows goes through the followers, as its epilogue, on the worker that
/// finishes it. With more, a wait costs nothing beside the work, and followers do better cut by their columns.
const FEW_COLUMNS: usize = 16;
/// The most products in a stage.
const MOST_PRODUCTS: usize = 8;
/// The most bytes of buffers. One thread copies them.
const ROOM: usize = 256 << 10;

pub fn has_few_columns(product: &Node) -> bool {
    product.dst.rows() <= FEW_COLUMNS
}

/// Whether both have the same activations, and meet the same matrices with each column.
fn are_siblings(first: &Node, other: &Node) -> bool {
    let same = |index| first.optional(index).zip(other.optional(index)).is_none_or(|(a, b)| a.coincides(b));
    let matrices = |node: &Node| node.optional(0).map(|weights| [weights.ne[2], weights.ne[3]]);
    std::ptr::eq(first.op, other.op) && same(1) && same(2) && matrices(first) == matrices(other)
}

fn find(nodes: &[Node], roles: &mut Vec<Role>) -> Option<usize> {
    let first = nodes.first().filter(|node| is_block_product(node))?;
    let few = has_few_columns(first);
    let mut banding = Banding { nodes, roles, fewest_slices: 2, room: if few { ROOM } else { 0 } };
    while let Some(node) = banding.next()
        && let Some(()) = if are_siblings(first, node)
            && is_block_product(node)
            && banding.roles.iter().filter(|role| role.leads).count() < MOST_PRODUCTS
        {
            banding.lead()
        } else {
            banding.follow()
        }
    {}
    let len = if few { roles.len() } else { roles.iter().rposition(|role| role.leads)? + 1 };
    (len > 1).then_some(len)
}

/// The product of a stage whose `first` node and `targets` are given.
#[inline]
pub fn product<'a>(first: &'a Node, targets: &'a [Target], banded: &'a Banded) -> Result<Product<'a>> {
    let has_epilogue = targets.len() < banded.members.nodes.len() && has_few_columns(first);
    let mut product = Product::new(first.source(1)?, first.optional(2), targets);
    product.epilogue = has_epilogue.then_some(banded);
    Ok(product)
}

fn run(members: Members, context: &Context) -> Outcome {
    let (nodes, roles, failure) = (members.nodes, members.roles, FirstFailure::default());
    let buffers = context.temporary(DType::I8, Banded::buffers_size(roles))?.share();
    let banded = Banded::new(members, buffers, &failure);
    // SAFETY: banding has shown that each product's result is apart from all else that is in use while it is written.
    let target = |member: usize| target(&nodes[member], unsafe { Output::new(banded.operand(member, 0)?, false) });
    let (mut targets, mut count) = ([target(0)?; MOST_PRODUCTS], 1);
    for member in (1..nodes.len()).filter(|&member| roles[member].leads) {
        (targets[count], count) = (target(member)?, count + 1);
    }
    let product = product(&nodes[0], &targets[..count], &banded)?;
    product.compute(context)?;
    if product.epilogue.is_none() {
        // SAFETY: the products are done, and this is the only call.
        unsafe { banded.run(0..banded.slices(), context) };
    }
    banded.finish()
}
