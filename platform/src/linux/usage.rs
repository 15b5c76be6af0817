//! What a benchmark may use, and what it has used.

use crate::cpus;
use std::collections::BTreeSet;
use std::fs;
use std::process::Child;
use std::time::Duration;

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
    cores_given().clamp(1, cpus())
}

/// The cores that this process may run on, whatever its quota.
pub fn cores_given() -> usize {
    let core = |cpu| fs::read_to_string(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    let cores: BTreeSet<_> = cpus::given().into_iter().map(|cpu| core(cpu).unwrap_or(cpu.to_string())).collect();
    cores.len()
}

/// How long the CPUs that this process may run on have worked for anyone, another virtual machine included.
pub fn busy_time() -> Duration {
    /// User, nice, system, interrupts, soft interrupts and stolen time, after the CPU's number.
    const BUSY: [usize; 6] = [1, 2, 3, 6, 7, 8];
    let (table, given) = (fs::read_to_string("/proc/stat").unwrap_or_default(), cpus::given());
    let rows = table.lines().filter_map(|line| line.strip_prefix("cpu")).filter(|row| !row.starts_with(' '));
    let rows = rows.map(numbers).filter(|row| row.first().is_some_and(|&cpu| given.contains(&(cpu as usize))));
    ticks(rows.map(|row| BUSY.iter().filter_map(|&column| row.get(column)).sum::<u64>()).sum())
}

/// How long the CPUs have worked for a child that still runs, or with none for this process.
pub fn time_of(child: Option<&Child>) -> Duration {
    let line = fs::read_to_string(format!("/proc/{}/stat", child.map_or(std::process::id(), Child::id)));
    let fields = numbers(line.as_deref().unwrap_or_default().rsplit(')').next().unwrap_or_default());
    ticks(fields.iter().skip(11).take(2).sum())
}

fn numbers(line: &str) -> Vec<u64> {
    line.split_whitespace().map(|word| word.parse().unwrap_or(0)).collect()
}

/// The kernel counts in hundredths of a second on every architecture that is served.
fn ticks(count: u64) -> Duration {
    Duration::from_millis(10 * count)
}
