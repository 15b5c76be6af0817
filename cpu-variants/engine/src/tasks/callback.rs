//! Calling the function of a host's custom operator.

use super::Context;
use crate::error::{Error, Result, require};
use crate::tensors::Tensor;
use std::ffi::{c_int, c_void};
use std::mem::transmute;

type Handle = *mut c_void;
type Callback0 = unsafe extern "C" fn(Handle, c_int, c_int, Handle);
type Callback1 = unsafe extern "C" fn(Handle, Handle, c_int, c_int, Handle);
type Callback2 = unsafe extern "C" fn(Handle, Handle, Handle, c_int, c_int, Handle);
type Callback3 = unsafe extern "C" fn(Handle, Handle, Handle, Handle, c_int, c_int, Handle);

/// The parameters of a custom operator: its function's address, how many tasks it wants (-1 for one on each worker), padding
/// that holds anything, and a pointer of its own.
pub struct Callback<'a> {
    params: &'a [i32],
    dst: &'a Tensor<'a>,
    arguments: [Option<&'a Tensor<'a>>; 3],
}

impl<'a> Callback<'a> {
    /// Only tensors that carry the host's handles are believed, so no other caller can make the engine jump.
    pub fn new(params: &'a [i32], dst: &'a Tensor, arguments: [Option<&'a Tensor>; 3]) -> Result<Self> {
        let callback = Self { params, dst, arguments };
        require(arguments.into_iter().flatten().chain([dst]).all(|tensor| !tensor.origin.is_null()), "a ggml host")?;
        require(!callback.pointer(0).is_null(), "a callback")?;
        require(params[2] == -1 || params[2] > 0, "a positive number of tasks, or -1").and(Ok(callback))
    }

    fn pointer(&self, index: usize) -> Handle {
        std::ptr::with_exposed_provenance_mut(bytemuck::cast([self.params[index], self.params[index + 1]]))
    }

    /// There are never more tasks than workers, so a callback's tasks may wait for each other.
    pub fn call(&self, context: &Context) -> Result {
        let tasks = usize::try_from(self.params[2]).unwrap_or(usize::MAX).min(context.threads());
        context.tasks(tasks, |task, _| {
            let (function, data, dst) = (self.pointer(0), self.pointer(4), self.dst.origin);
            let (task, tasks) = (task as c_int, tasks as c_int);
            // SAFETY: the handles show that ggml built the node, and it stores a function of this type for the operator.
            unsafe {
                match self.arguments.map(|argument| argument.map(|tensor| tensor.origin)) {
                    [None, None, None] => transmute::<Handle, Callback0>(function)(dst, task, tasks, data),
                    [Some(a), None, None] => transmute::<Handle, Callback1>(function)(dst, a, task, tasks, data),
                    [Some(a), Some(b), None] => transmute::<Handle, Callback2>(function)(dst, a, b, task, tasks, data),
                    [Some(a), Some(b), Some(c)] => {
                        transmute::<Handle, Callback3>(function)(dst, a, b, c, task, tasks, data);
                    }
                    _ => return Err(Error::Internal),
                }
            }
            Ok(())
        })
    }
}
