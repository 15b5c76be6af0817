//! What a benchmark may use, and what it has used.

use crate::cpus;
use std::collections::BTreeSet;
use std::fs;
use std::process::Child;

/// The most bytes that this program has had resident, mapped files among them.
pub fn peak_memory() -> u64 {
    // `getrusage` would count the program that this process was before.
    peak_in("self")
}

/// Like [`peak_memory`], for a child that still runs.
pub fn peak_memory_of(child: &Child) -> u64 {
    peak_in(&child.id().to_string())
}

fn peak_in(process: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let kibibytes =
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse().ok());
    kibibytes.unwrap_or(0_u64) << 10
}

/// How many CPUs this process may keep busy.
pub fn cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Like [`cpus()`], but two CPUs that share a core count once.
pub fn cores() -> usize {
    let core = |cpu| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    let cores: BTreeSet<_> = cpus::given().into_iter().map(|cpu| core(cpu).unwrap_or(cpu.to_string())).collect();
    cores.len().clamp(1, cpus())
}
