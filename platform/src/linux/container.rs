//! The limits of the container that this process runs in.

use std::fs;
use std::path::Path;

/// The most bytes that it may use, if there is a limit.
pub fn memory_limit() -> Option<usize> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    let files = own.flat_map(|group| Path::new(group).ancestors()).flat_map(|group| {
        let group = group.display();
        [format!("/sys/fs/cgroup{group}/memory.max"), format!("/sys/fs/cgroup/memory{group}/memory.limit_in_bytes")]
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}
