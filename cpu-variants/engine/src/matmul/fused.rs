//! Products of the same activations, with what follows them: Q, K and V with their norms, rotations and cache writes;
//! gate and up with their GLU; a product with its bias, its experts' weights and its residual.

use super::batch::Products;
use super::{multiply, target};
use crate::plan::{Banded, Banding, Members, Pattern, Role};
use crate::{Context, Node, Outcome, Result};

pub const PATTERN: Pattern = Pattern { name: "products", find, run };

/// With up to this many columns, a band of rows goes through the followers on the thread that finishes it. With more, a
/// wait costs nothing beside the work, and followers do better cut by their columns.
const FEW_COLUMNS: usize = 16;
/// The most bytes of buffers. One thread copies them.
const ROOM: usize = 256 << 10;

fn has_few_columns(product: &Node) -> bool {
    product.dst.rows() <= FEW_COLUMNS
}

/// Whether both have the same activations, and meet the same matrices with each column.
fn are_siblings(first: &Node, other: &Node) -> bool {
    let same = |index| first.optional(index).zip(other.optional(index)).is_none_or(|(a, b)| a.coincides(b));
    let matrices = |node: &Node| node.optional(0).map(|weights| [weights.ne[2], weights.ne[3]]);
    std::ptr::eq(first.op, other.op) && same(1) && same(2) && matrices(first) == matrices(other)
}

/// Whether a product is computed alone, with no matrix kernel.
fn has_shortcut(product: &Node) -> bool {
    crate::ops::hadamard::is_one(product) || crate::ops::dots::are_all(product)
}

fn find(nodes: &[Node], roles: &mut Vec<Role>) -> Option<usize> {
    let first = nodes.first().filter(|node| node.op.is_product() && !has_shortcut(node))?;
    let few = has_few_columns(first);
    let mut banding = Banding { nodes, roles, fewest_steps: 2, room: if few { ROOM } else { 0 } };
    while let Some(node) = banding.next()
        && let Some(()) =
            if are_siblings(first, node) && !has_shortcut(node) { banding.lead() } else { banding.follow() }
    {}
    let len = if few { roles.len() } else { roles.iter().rposition(|role| role.leads)? + 1 };
    (len > 1).then_some(len)
}

fn run(members: Members, context: &Context) -> Outcome {
    let (Members { nodes, roles }, banded) = (members, Banded::new(members, context)?);
    let leaders = (0..nodes.len()).filter(|&member| roles[member].leads);
    let targets =
        leaders.map(|member| target(&nodes[member], banded.operand(member, 0)?)).collect::<Result<Vec<_>>>()?;
    let followers = (has_few_columns(&nodes[0]) && targets.len() < nodes.len()).then_some(&banded);
    multiply(&nodes[0], Products { x: nodes[0].source(1)?, targets: &targets, followers }, context)?;
    if followers.is_none() {
        banded.follow(0..banded.steps, context);
    }
    banded.finish()
}
