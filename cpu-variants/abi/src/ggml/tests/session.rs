//! A backend as a host sees it, and tensors to give it.

use super::mock::{self, Build, word};
use crate::ggml::register;
use crate::ggml::types::{Handle, Tensor};
use ggml_fat_tiers::Token;
use ggml_fat_tiers::table::Baseline;
use std::ffi::{CStr, c_char};
use std::ptr;

pub(super) const F32: u32 = 0;
pub(super) const I32: u32 = 26;

pub(super) struct Session {
    pub registry: Handle,
    pub device: Handle,
    pub backend: Handle,
    pub compute_word: usize,
}

impl Session {
    pub(super) fn new(build: Build) -> Self {
        let registry =
            register(build.host().unwrap(), Baseline::TIER, ggml_fat_kernels::for_tier(Baseline::detect().unwrap()));
        let device = word::<extern "C" fn(Handle, usize) -> Handle>(registry, 3)(registry, 0);
        let backend = word::<extern "C" fn(Handle, usize) -> Handle>(device, 5)(device, 0);
        Self { registry, device, backend, compute_word: build.compute_word }
    }

    pub(super) fn supports(&self, node: &Tensor) -> bool {
        word::<extern "C" fn(Handle, &Tensor) -> bool>(self.device, 9)(self.device, node)
    }

    pub(super) fn compute(&self, graph: &[&Tensor]) -> i32 {
        word::<extern "C" fn(Handle, &&[&Tensor]) -> i32>(self.backend, self.compute_word)(self.backend, &graph)
    }

    /// A `get_proc_address` entry, as the type that the caller knows it to have.
    pub(super) fn service<T: Copy>(&self, name: &CStr) -> T {
        let mut address =
            word::<extern "C" fn(Handle, *const c_char) -> usize>(self.registry, 4)(self.registry, name.as_ptr());
        assert_ne!(address, 0, "{name:?} is not served");
        word(ptr::from_mut(&mut address).cast(), 0)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        word::<extern "C" fn(Handle)>(self.backend, 2)(self.backend);
    }
}

/// The lines logged since the last call.
pub(super) fn log() -> Vec<String> {
    mock::LOG.take()
}

pub(super) fn leaf<T: Copy + 'static>(dtype: u32, ne: [i64; 4], values: &[T]) -> &'static Tensor {
    let leaf = mock::tensor(c"NONE", dtype, ne, &[]);
    assert_eq!(size_of_val(values), leaf.nb[3] * ne[3] as usize);
    leaf.data = values.to_vec().leak().as_mut_ptr().cast();
    leaf
}

/// Floats between 0 and 1 that depend on the shape.
pub(super) fn noise(ne: [i64; 4]) -> &'static Tensor {
    let len = ne.iter().product();
    leaf(F32, ne, &(0..len).map(|i| ((i * 7 + len) as f32).sin().abs()).collect::<Vec<_>>())
}

/// A node whose result is zeroed floats.
pub(super) fn node(op: &CStr, ne: [i64; 4], sources: &[&Tensor]) -> &'static mut Tensor {
    let node = mock::tensor(op, F32, ne, sources);
    node.data = vec![0_f32; ne.iter().product::<i64>() as usize].leak().as_mut_ptr().cast();
    node.flags = Tensor::COMPUTE;
    node
}

pub(super) fn unary(kind: &CStr, source: &Tensor) -> &'static mut Tensor {
    let node = node(c"UNARY", source.ne, &[source]);
    node.params[0] = mock::KINDS.iter().position(|&name| name == kind).unwrap() as i32;
    node
}

pub(super) fn floats(tensor: &Tensor) -> Vec<f32> {
    unsafe { std::slice::from_raw_parts(tensor.data.cast(), tensor.ne.iter().product::<i64>() as usize) }.to_vec()
}
