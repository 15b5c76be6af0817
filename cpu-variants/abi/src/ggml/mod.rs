//! ggml's backend interface, for every ggml that [`versions`] describes.
//!
//! Nothing links to ggml. [`Host`] finds the one that is asking and takes its functions by name; only the static library
//! has the linker find them. We fill the tables of the registry, the device and the backend, and of the [buffers] that
//! weights are packed in. Other buffers are the host's own.

mod ahead;
mod backend;
mod budget;
mod buffers;
mod device;
mod foreign;
mod graph;
mod host;
mod names;
mod profile;
mod repeat;
mod self_check;
mod served;
mod services;
#[cfg(test)]
mod tests;
mod threads;
mod translate;
mod unpacked;
mod uses;

use device::register;
pub(crate) use ggml_fat_sys::imports::Linked;
use ggml_fat_sys::{context, types, versions};
pub(crate) use host::Host;
pub use served::Served;
