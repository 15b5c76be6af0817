//! ggml's backend interface, for every ggml that [`versions`] describes.
//!
//! Nothing links to ggml. [`Host`] finds the one that is asking and takes its functions by name; only the static library
//! has the linker find them. We fill the tables of the registry, the device and the backend, and of the [buffers] that
//! weights are packed in. Other buffers are the host's own.

mod ahead;
mod backend;
mod budget;
mod buffers;
mod context;
mod device;
mod foreign;
mod graph;
mod host;
mod imports;
mod names;
mod profile;
mod self_check;
mod served;
mod services;
#[cfg(test)]
mod tests;
mod threads;
mod translate;
mod types;
mod unpacked;
mod uses;
mod versions;

use device::register;
pub(crate) use host::Host;
pub(crate) use imports::Linked;
pub use served::Served;
