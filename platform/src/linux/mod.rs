//! Linux, with glibc.

#[cfg(target_arch = "aarch64")]
pub mod aarch64;
#[doc(hidden)]
pub mod allocator;
pub mod c_path;
pub mod cpus;
pub mod library;
pub mod model_memory;
pub mod numa;
pub mod quota;
pub mod ram;
pub mod redirect;
#[cfg(target_arch = "x86_64")]
pub mod registers;
pub mod say;
pub mod this_process;
pub mod thread;
pub mod trial;
pub mod weak;

#[cfg(feature = "tools")]
pub mod child;
#[cfg(feature = "tools")]
pub(crate) mod disk;
#[cfg(feature = "tools")]
pub mod in_use;
#[cfg(feature = "tools")]
pub mod launch;
#[cfg(feature = "tools")]
pub mod linker;
#[cfg(feature = "tools")]
pub(crate) mod mapping;
#[cfg(feature = "tools")]
pub mod ownership;
#[cfg(feature = "tools")]
pub mod places;
#[cfg(feature = "tools")]
pub mod toolchain;
#[cfg(feature = "tools")]
pub mod usage;

mod cgroup;

/// The variable that lists the folders in which libraries are looked for.
pub(crate) const LIBRARY_PATH_VARIABLE: &str = "LD_LIBRARY_PATH";
