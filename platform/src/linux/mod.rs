//! Linux, with glibc.

pub mod c_path;
pub mod cpus;
pub mod library;
pub mod names;
pub mod quota;
pub mod ram;
pub mod say;
pub mod this_process;
pub mod thread;
pub mod trial;
pub mod redirect;
#[cfg(feature = "tools")]
pub mod launch;
#[cfg(feature = "tools")]
pub mod linker;
#[cfg(feature = "tools")]
pub mod ownership;
#[cfg(feature = "tools")]
pub mod usage;

#[cfg(feature = "tools")]
pub mod child;
#[cfg(feature = "tools")]
pub mod container;
#[cfg(feature = "tools")]
pub mod files;
#[cfg(feature = "tools")]
pub mod in_use;
#[cfg(feature = "tools")]
pub mod pages;
#[cfg(feature = "tools")]
pub mod toolchain;
