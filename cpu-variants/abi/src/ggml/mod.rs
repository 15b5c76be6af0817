//! ggml's backend interface, for every ggml that [`versions`] describes.
//!
//! Nothing links to ggml. [`Host`] finds the one that is asking and takes its functions by name; only the
//! static library has the linker find them. Buffers are the
//! host's own CPU buffers, so the only tables that we fill are the registry's, the device's and the backend's.

mod backend;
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
mod uses;
mod versions;

use device::register;
pub(crate) use host::Host;
pub(crate) use imports::Linked;
pub use served::Served;
