//! Which CPUs there are, and which of them a thread may use.

/// How many CPUs the calling thread may keep busy, by its affinity and its control group's quota.
pub fn usable() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// The CPUs on which the calling thread may run.
pub fn affinity() -> Vec<usize> {
    // SAFETY: all zeros is an empty set, the size is the set's own, and each index is in range.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        libc::sched_getaffinity(0, size_of_val(&set), &raw mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&cpu| libc::CPU_ISSET(cpu, &set)).collect()
    }
}

/// Confines the calling thread to `cpus`. Returns whether the system agreed.
pub fn pin(cpus: &[usize]) -> bool {
    // SAFETY: all zeros is an empty set, each index is in range, and the size is the set's own.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        for &cpu in cpus.iter().filter(|&&cpu| cpu < libc::CPU_SETSIZE as usize) {
            libc::CPU_SET(cpu, &mut set);
        }
        libc::sched_setaffinity(0, size_of_val(&set), &raw const set) == 0
    }
}

/// The CPU that runs the calling thread now.
pub fn current() -> usize {
    // SAFETY: it only reads.
    unsafe { libc::sched_getcpu() }.max(0) as usize
}

/// Each NUMA node's CPUs.
pub fn numa_nodes() -> Vec<Vec<usize>> {
    let read = |name: &str| {
        parse_ranges(&std::fs::read_to_string(format!("/sys/devices/system/node/{name}")).unwrap_or_default())
    };
    read("online").iter().map(|node| read(&format!("node{node}/cpulist"))).collect()
}

/// Reads the kernel's form of a set, such as `0-3,8`.
fn parse_ranges(text: &str) -> Vec<usize> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<usize>().ok()?..=last.parse().ok()?)
    };
    text.trim().split(',').filter_map(range).flatten().collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_kernels_sets_are_read() {
        assert_eq!(super::parse_ranges("0-2,8,10-11\n"), [0, 1, 2, 8, 10, 11]);
        assert!(super::parse_ranges("\n").is_empty());
    }
}
