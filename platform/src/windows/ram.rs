//! The memory that this process may use: the machine's, within its job's limit.

use super::job;
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation,
};
use windows_sys::Win32::System::ProcessStatus::{K32GetProcessMemoryInfo, PROCESS_MEMORY_COUNTERS};
use windows_sys::Win32::System::SystemInformation::{GlobalMemoryStatusEx, MEMORYSTATUSEX};
use windows_sys::Win32::System::Threading::GetCurrentProcess;

/// All of it, in bytes.
pub fn total() -> usize {
    (status().ullTotalPhys as usize).min(limit())
}

/// The bytes that can be taken now without swapping. Cached files count, since they can be read again.
pub fn available() -> usize {
    let mut own = PROCESS_MEMORY_COUNTERS::default();
    // SAFETY: the answer is writable, and has its size.
    unsafe { K32GetProcessMemoryInfo(GetCurrentProcess(), &raw mut own, size_of_val(&own) as u32) };
    room(&status(), limit(), own.PagefileUsage)
}

/// What ggml's hosts expect a CPU to call free. Here that is what is available.
pub fn called_free() -> usize {
    available()
}

/// Memory must be both there and allowed: Windows refuses what it cannot commit, and a job counts what is `committed`.
fn room(machine: &MEMORYSTATUSEX, limit: usize, committed: usize) -> usize {
    (machine.ullAvailPhys.min(machine.ullAvailPageFile) as usize).min(limit.saturating_sub(committed))
}

fn status() -> MEMORYSTATUSEX {
    let mut status = MEMORYSTATUSEX { dwLength: size_of::<MEMORYSTATUSEX>() as u32, ..Default::default() };
    // SAFETY: the answer is writable, and has its size.
    unsafe { GlobalMemoryStatusEx(&raw mut status) };
    status
}

fn limit() -> usize {
    // SAFETY: that is the class's type.
    let job = unsafe { job::query::<JOBOBJECT_EXTENDED_LIMIT_INFORMATION>(JobObjectExtendedLimitInformation) };
    let job = job.unwrap_or_default();
    [(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit), (JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit)]
        .into_iter()
        .filter(|(flag, _)| job.BasicLimitInformation.LimitFlags & flag != 0)
        .fold(usize::MAX, |least, (_, bytes)| least.min(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_free_is_bounded_by_the_machine_and_the_job() {
        let machine = MEMORYSTATUSEX { ullAvailPhys: 900, ullAvailPageFile: 2000, ..Default::default() };
        assert_eq!([room(&machine, usize::MAX, 100), room(&machine, 500, 100), room(&machine, 50, 100)], [900, 400, 0]);
        assert_eq!(room(&MEMORYSTATUSEX { ullAvailPageFile: 300, ..machine }, usize::MAX, 0), 300);
        assert!((1..total()).contains(&called_free()));
    }
}
