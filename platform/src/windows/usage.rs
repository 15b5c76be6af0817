//! What a benchmark may use, and what it has used.

use super::topology::Topology;
use crate::{cpus, quota};
use std::os::windows::io::{AsRawHandle, RawHandle};
use std::process::Child;
use std::time::Duration;
use windows_sys::Win32::Foundation::FILETIME;
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, GetProcessTimes, GetSystemTimes};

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
    cores_given().clamp(1, cpus())
}

/// The cores that this process may run on, whatever its quota.
pub fn cores_given() -> usize {
    let given = cpus::given();
    Topology::find().cores.iter().filter(|(_, core)| core.iter().any(|cpu| given.contains(cpu))).count()
}

/// How long the CPUs have worked for anyone.
pub fn busy_time() -> Duration {
    let [mut idle, mut kernel, mut user] = [FILETIME::default(); 3];
    // SAFETY: each is written once. The kernel's time includes the idle time.
    unsafe { GetSystemTimes(&raw mut idle, &raw mut kernel, &raw mut user) };
    (length(kernel) + length(user)).saturating_sub(length(idle))
}

/// How long the CPUs have worked for a child that still runs, or with none for this process.
pub fn time_of(child: Option<&Child>) -> Duration {
    let [mut start, mut end, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle is open, and each time is written once.
    unsafe {
        let process = child.map_or(GetCurrentProcess(), AsRawHandle::as_raw_handle);
        GetProcessTimes(process, &raw mut start, &raw mut end, &raw mut kernel, &raw mut user);
    }
    length(kernel) + length(user)
}

fn length(time: FILETIME) -> Duration {
    Duration::from_micros((u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime)) / 10)
}
