//! Moving memory between NUMA nodes.

use crate::cpus;
use std::ffi::{c_int, c_ulong};
use std::{io, ptr};

/// Moves the pages that lie wholly in `runs` to one of the [nodes](cpus::numa_nodes), and says how many are now there.
/// All move in one call of the system, since each such call interrupts every CPU.
///
/// Memory for which the user has set a policy, as `numactl` does, is left alone. So is a page of a file that has not
/// been read from the disk: it goes to the node that first reads it.
pub fn move_pages(runs: &[&[u8]], node: usize) -> io::Result<usize> {
    const ONLY_OURS: c_int = 2;
    if has_policy(None) {
        return Ok(0);
    }
    let node = cpus::node_number(node).ok_or_else(|| io::Error::other("the node is not online"))? as c_int;
    let pages: Vec<_> = runs.iter().filter(|run| !has_policy(Some(run))).flat_map(|run| map_cached(run)).collect();
    let (nodes, mut found) = (vec![node; pages.len()], vec![node; pages.len()]);
    // SAFETY: the lists are equally long, and no contents or addresses change.
    let left = unsafe {
        libc::syscall(
            libc::SYS_move_pages,
            0,
            pages.len(),
            pages.as_ptr(),
            nodes.as_ptr(),
            found.as_mut_ptr(),
            ONLY_OURS,
        )
    };
    // A page may have left memory again, or be the zeros that all processes share.
    let failure = found.iter().find(|&&status| status < 0 && ![libc::ENOENT, libc::EFAULT].contains(&-status));
    match (left, failure.map(|status| -status)) {
        (..0, _) => Err(io::Error::last_os_error()),
        (_, Some(libc::EACCES)) => Err(io::Error::other("another process maps them too")),
        (_, Some(number)) => Err(io::Error::from_raw_os_error(number)),
        (1.., None) => Err(io::Error::other("they are busy, or the node is full")),
        (0, None) => Ok(found.iter().filter(|&&status| status == node).count()),
    }
}

/// Whether the calling thread has a memory policy, or with `memory`, whether that has one of its own.
fn has_policy(memory: Option<&[u8]>) -> bool {
    const OF_ADDRESS: c_ulong = 2;
    let (address, flags) = memory.map_or((ptr::null(), 0), |memory| (memory.as_ptr(), OF_ADDRESS));
    let mut mode = libc::MPOL_DEFAULT;
    // SAFETY: the mode is writable, and no nodes are asked for.
    unsafe { libc::syscall(libc::SYS_get_mempolicy, &raw mut mode, 0_usize, 0_usize, address, flags) };
    mode != libc::MPOL_DEFAULT
}

/// The whole pages of `run` that are in memory. Each is read, since one that the process has not mapped cannot move.
fn map_cached(run: &[u8]) -> Vec<*const u8> {
    // SAFETY: it only reads.
    let size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
    let run = run.get(run.as_ptr().align_offset(size)..).unwrap_or_default();
    let mut cached = vec![1_u8; run.len() / size];
    // SAFETY: there is a byte for each page.
    unsafe { libc::mincore(run.as_ptr().cast_mut().cast(), cached.len() * size, cached.as_mut_ptr()) };
    let pages = run.chunks_exact(size).zip(cached).filter(|(_, cached)| cached & 1 == 1).map(|(page, _)| page.as_ptr());
    // SAFETY: the page is borrowed.
    pages.inspect(|page| _ = unsafe { page.read_volatile() }).collect()
}
