//! Operators that call back into a ggml host, and the one that only waits.
//!
//! A callback's parameters hold its address, how many tasks it wants (-1 for one on each thread) and a pointer of its
//! own. Only a node whose tensors carry the host's handles is believed, so no other caller can make the engine jump.

use super::shape::{sized, sizes};
use super::transfer::copy;
use crate::{Context, Error, MAX_SOURCES, Node, Op, Result, require};
use std::ffi::{c_int, c_void};
use std::mem::transmute;
use std::time::Duration;

pub const OPS: &[Op] = &[
    Op::new(c"CUSTOM", MAX_SOURCES, 6, |node| check(node, 0), |node, context| call(node, context, 0)),
    Op::new(c"MAP_CUSTOM1", 1, 6, |node| check(node, 1), |node, context| call(node, context, 1)),
    Op::new(c"MAP_CUSTOM2", 2, 6, |node| check(node, 2), |node, context| call(node, context, 2)),
    Op::new(c"MAP_CUSTOM3", 3, 6, |node| check(node, 3), |node, context| call(node, context, 3)),
    Op::new(c"SLEEP", 1, 1, check_sleep, sleep),
];

type Handle = *mut c_void;
type Callback0 = unsafe extern "C" fn(Handle, c_int, c_int, Handle);
type Callback1 = unsafe extern "C" fn(Handle, Handle, c_int, c_int, Handle);
type Callback2 = unsafe extern "C" fn(Handle, Handle, Handle, c_int, c_int, Handle);
type Callback3 = unsafe extern "C" fn(Handle, Handle, Handle, Handle, c_int, c_int, Handle);

fn pointer(node: &Node, index: usize) -> Handle {
    std::ptr::with_exposed_provenance_mut(bytemuck::cast([node.params[index], node.params[index + 1]]))
}

/// `arguments` is how many sources the callback is passed. Parameter 3 is padding, and holds anything.
fn check(node: &Node, arguments: usize) -> Result {
    (0..arguments).try_for_each(|index| node.source(index).map(drop))?;
    require(node.sources().chain([&node.dst]).all(|tensor| !tensor.origin.is_null()), "a ggml host")?;
    require(!pointer(node, 0).is_null(), "a callback")?;
    require(node.params[2] == -1 || node.params[2] > 0, "a positive number of tasks, or -1")
}

/// There are never more tasks than threads, so a callback's tasks may wait for each other.
fn call(node: &Node, context: &Context, arguments: usize) -> Result {
    let tasks = usize::try_from(node.params[2]).unwrap_or(usize::MAX).min(context.threads());
    context.tasks(tasks, |task, _| {
        let (callback, data, dst) = (pointer(node, 0), pointer(node, 4), node.dst.origin);
        let [a, b, c] = [0, 1, 2].map(|index| node.optional(index).map_or(dst, |source| source.origin));
        let (task, tasks) = (task as c_int, tasks as c_int);
        // SAFETY: the handles show that ggml built the node, and it stores a function of this type for the operator.
        unsafe {
            match arguments {
                0 => transmute::<Handle, Callback0>(callback)(dst, task, tasks, data),
                1 => transmute::<Handle, Callback1>(callback)(dst, a, task, tasks, data),
                2 => transmute::<Handle, Callback2>(callback)(dst, a, b, task, tasks, data),
                3 => transmute::<Handle, Callback3>(callback)(dst, a, b, c, task, tasks, data),
                _ => return Err(Error::Internal),
            }
        }
        Ok(())
    })
}

fn check_sleep(node: &Node) -> Result {
    let source = node.source(0)?;
    require(source.dtype == node.dst.dtype, "tensors of one type")?;
    sizes::<1>(node, 0).and(sized(source, node.dst.ne))
}

/// Waits parameter 0's microseconds, and passes its source on.
fn sleep(node: &Node, context: &Context) -> Result {
    std::thread::sleep(Duration::from_micros(node.params[0] as u64));
    copy(context, node.source(0)?, &node.dst)
}
