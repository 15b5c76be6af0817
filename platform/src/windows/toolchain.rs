//! The C library that this process runs on, and what compilers need to be told about the system.

use std::ffi::OsString;
use std::path::Path;

/// The CMake variables that make a project's programs find its libraries beside them, as here they always do.
pub const CMAKE_RELOCATABLE: &[(&str, &str)] = &[];
/// The target that builds all of a CMake project, with the generator that is usual for this toolchain.
pub const CMAKE_ALL: &str = if cfg!(target_env = "msvc") { "ALL_BUILD" } else { "all" };
/// What a folder must have for [`sysroot_link_arguments`], to follow "it has no".
pub const SYSROOT_MARK: &str = "glibc that Windows could link against";

/// The version of the glibc in this process; `None` on a system with another C library, as here.
pub fn glibc_version() -> Option<&'static str> {
    None
}

/// The arguments that make the C compiler link against the C library in `root`, which it cannot here.
pub fn sysroot_link_arguments(_root: &Path) -> Option<Vec<OsString>> {
    None
}

/// The flag that makes the C compiler record `to` in place of the folder `from`, if it has one.
pub fn path_mapping_flag(_from: &Path, _to: &str) -> Option<String> {
    None
}
