//! Operators that call back into a ggml host, and the one that only waits.

use super::check::{sized, sizes};
use crate::error::{Result, require};
use crate::nodes::{MAX_SOURCES, Node, Op};
use crate::tasks::{Callback, Context, copy};
use crate::tensors::Output;
use std::time::Duration;

pub const OPS: &[Op] = &[
    Op::new(
        c"CUSTOM",
        MAX_SOURCES,
        6,
        |node| callback(node, 0).map(drop),
        |node, _, context| callback(node, 0)?.call(context),
    )
    .foreign(),
    Op::new(
        c"MAP_CUSTOM1",
        1,
        6,
        |node| callback(node, 1).map(drop),
        |node, _, context| callback(node, 1)?.call(context),
    )
    .foreign(),
    Op::new(
        c"MAP_CUSTOM2",
        2,
        6,
        |node| callback(node, 2).map(drop),
        |node, _, context| callback(node, 2)?.call(context),
    )
    .foreign(),
    Op::new(
        c"MAP_CUSTOM3",
        3,
        6,
        |node| callback(node, 3).map(drop),
        |node, _, context| callback(node, 3)?.call(context),
    )
    .foreign(),
    Op::new(c"SLEEP", 1, 1, check_sleep, sleep).foreign(),
];

/// `arguments` is how many sources the callback is passed.
fn callback<'a>(node: &'a Node, arguments: usize) -> Result<Callback<'a>> {
    (0..arguments).try_for_each(|index| node.source(index).map(drop))?;
    Callback::new(
        &node.params,
        &node.dst,
        std::array::from_fn(|index| node.optional(index).filter(|_| index < arguments)),
    )
}

fn check_sleep(node: &Node) -> Result {
    let source = node.source(0)?;
    require(source.dtype == node.dst.dtype, "tensors of one type")?;
    sizes::<1>(node, 0).and(sized(source, node.dst.ne))
}

/// Waits parameter 0's microseconds, and passes its source on.
fn sleep(node: &Node, dst: Output, context: &Context) -> Result {
    std::thread::sleep(Duration::from_micros(node.params[0] as u64));
    copy(context, node.source(0)?, dst)
}
