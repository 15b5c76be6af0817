//! The C library that this process runs on, and what compilers need to be told about the system.

use std::ffi::{CStr, OsString};
use std::path::Path;

/// The CMake variables that make a project's programs find its libraries beside them.
pub const CMAKE_RELOCATABLE: &[(&str, &str)] =
    &[("CMAKE_BUILD_WITH_INSTALL_RPATH", "ON"), ("CMAKE_INSTALL_RPATH", "$ORIGIN")];
/// The target that builds all of a CMake project.
pub const CMAKE_ALL: &str = "all";
/// What a folder must have for [`sysroot_link_arguments`], to follow "it has no".
pub const SYSROOT_MARK: &str = "libc.so in usr/lib64, usr/lib/x86_64-linux-gnu, usr/lib/aarch64-linux-gnu or usr/lib";

/// The version of the glibc in this process, such as `2.36`; `None` on a system with another C library.
pub fn glibc_version() -> Option<&'static str> {
    // SAFETY: glibc gives a constant C string.
    unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_str().ok()
}

/// The arguments that make the C compiler link against the C library in `root`, if it has one.
pub fn sysroot_link_arguments(root: &Path) -> Option<Vec<OsString>> {
    let folders = ["usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu", "usr/lib"]
        .map(|folder| root.join(folder));
    let libraries = folders.iter().find(|folder| folder.join("libc.so").exists())?;
    let flag = |name: &str, path: &Path| [name.as_ref(), path.as_os_str()].into_iter().collect::<OsString>();
    // The C compiler looks in the host's folders before the sysroot's, unless -B and -L say otherwise. The host's
    // libgcc_s names newer glibc symbols than the sysroot has, which is harmless: it is not shipped.
    let relaxed = "-Wl,--allow-shlib-undefined".into();
    Some(vec![flag("--sysroot=", root), flag("-B", libraries), flag("-L", libraries), relaxed])
}

/// The flag that makes the C compiler record `to` in place of the folder `from`, if it has one.
pub fn path_mapping_flag(from: &Path, to: &str) -> Option<String> {
    Some(format!("\"-ffile-prefix-map={}={to}\"", from.to_str()?))
}
