//! The environment that Cargo runs in. Every task that compiles sets the same one, so that all share one build.

use anyhow::Result;
use ggml_fat_support::{debian, tools};
use std::env;
use std::ffi::OsStr;
use std::path::PathBuf;

const SYSROOT: &str = "GGML_FAT_SYSROOT";
/// The most memory that one compile job takes.
const JOB_BYTES: u64 = 2 << 30;

/// Sets or removes a variable of this process. The builder, which runs in it, passes them on to Cargo.
pub fn set(name: impl AsRef<OsStr>, value: Option<&OsStr>) {
    // SAFETY: xtask starts no thread that outlives a call.
    unsafe {
        match value {
            Some(value) => env::set_var(name, value),
            None => env::remove_var(name),
        }
    }
}

fn set_default(name: &str, value: &str) {
    if env::var_os(name).is_none() {
        set(name, Some(value.as_ref()));
    }
}

/// Returns the glibc floor's folder, or `None` if the libraries will be linked against this system's glibc.
pub fn prepare() -> Result<Option<PathBuf>> {
    set_default("CARGO_INCREMENTAL", "0");
    if cfg!(windows) {
        return Ok(None);
    }
    debian::need(&["cc:gcc"])?;
    set_default("CARGO_BUILD_JOBS", &jobs()?.to_string());
    let sysroot = tools::sysroot(env::consts::ARCH)
        .inspect_err(|cause| eprintln!("This links against the system's glibc, and cannot be released: {cause:#}"));
    Ok(use_sysroot(sysroot.ok()))
}

/// Has the builder link against this glibc, or else against the system's.
pub fn use_sysroot(folder: Option<PathBuf>) -> Option<PathBuf> {
    set(SYSROOT, folder.as_deref().map(AsRef::as_ref));
    folder
}

/// One job for each core, as far as memory allows.
fn jobs() -> Result<u64> {
    let memory = fs_err::read_to_string("/proc/meminfo")?;
    let kilobytes = memory.lines().find_map(|line| line.strip_prefix("MemAvailable:")?.split_whitespace().next());
    let free = kilobytes.and_then(|it| it.parse::<u64>().ok()).map(|it| it << 10);
    let limit = fs_err::read_to_string("/sys/fs/cgroup/memory.max").ok().and_then(|it| it.trim().parse().ok());
    let cores = std::thread::available_parallelism()?.get() as u64;
    Ok([free, limit].into_iter().flatten().map(|bytes| bytes / JOB_BYTES).fold(cores, u64::min).max(1))
}
