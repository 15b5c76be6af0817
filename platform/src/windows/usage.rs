//! What a benchmark may use, and what it has used.

use super::topology::Topology;
use crate::{cpus, quota};
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::process::Child;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// The most bytes that this program has had resident, mapped files among them.
pub fn peak_memory() -> u64 {
    // SAFETY: the call only gives a constant.
    peak_in(unsafe { GetCurrentProcess() })
}

/// Like [`peak_memory`], for a child that still runs.
pub fn peak_memory_of(child: &Child) -> u64 {
    peak_in(child.as_raw_handle())
}

fn peak_in(process: RawHandle) -> u64 {
    let mut counters = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the size is the answer's own.
    unsafe { K32GetProcessMemoryInfo(process, &raw mut counters, size_of_val(&counters) as u32) };
    counters.PeakWorkingSetSize as u64
}

/// How many CPUs this process may keep busy.
pub fn cpus() -> usize {
    cpus::given().len().min(quota::cpus().map_or(usize::MAX, |quota| quota as usize)).max(1)
}

/// Like [`cpus()`], but two CPUs that share a core count once.
pub fn cores() -> usize {
    let given = cpus::given();
    Topology::find()
        .cores
        .iter()
        .filter(|(_, core)| core.iter().any(|cpu| given.contains(cpu)))
        .count()
        .clamp(1, cpus())
}
