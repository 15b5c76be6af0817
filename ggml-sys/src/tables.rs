//! The tables of functions that a backend gives its host. A `usize` is a slot that stays null.
//!
//! The host passes a table's own address to each of its functions. So a backend puts the table first in a struct of its
//! own, and names that struct here: `R` for its registry, and `D` for its device.

#![allow(missing_docs, reason = "ggml's headers describe the fields")]

use crate::types::{Handle, Tensor};
use std::ffi::{c_char, c_int};

/// `struct ggml_backend_reg`.
#[repr(C)]
pub struct RegistryTable<R, D: 'static> {
    pub api_version: c_int,
    pub get_name: extern "C" fn(&R) -> *const c_char,
    pub get_device_count: extern "C" fn(&R) -> usize,
    pub get_device: extern "C" fn(&R, usize) -> Option<&'static D>,
    pub get_proc_address: Option<unsafe extern "C" fn(&R, *const c_char) -> *const ()>,
    pub context: usize,
}

/// `struct ggml_backend_device`.
#[repr(C)]
pub struct DeviceTable<R: 'static, D: 'static> {
    pub get_name: extern "C" fn(&D) -> *const c_char,
    pub get_description: extern "C" fn(&D) -> *const c_char,
    pub get_memory: unsafe extern "C" fn(&D, *mut usize, *mut usize),
    pub get_type: extern "C" fn(&D) -> c_int,
    pub get_props: unsafe extern "C" fn(&D, Handle),
    pub init_backend: extern "C" fn(&'static D, *const c_char) -> Handle,
    pub get_buffer_type: extern "C" fn(&D) -> Handle,
    pub get_host_buffer_type: usize,
    pub buffer_from_host_ptr: unsafe extern "C" fn(&D, Handle, usize, usize) -> Handle,
    pub supports_op: extern "C" fn(&D, &Tensor) -> bool,
    pub supports_buft: unsafe extern "C" fn(&D, Handle) -> bool,
    pub offload_op: usize,
    pub events: [usize; 3],
    /// The table's [last slots](crate::versions::Dialect::last_device_slots), if the host has any, then the registry,
    /// and a context that stays null.
    pub ending: [Option<&'static R>; 3],
}
