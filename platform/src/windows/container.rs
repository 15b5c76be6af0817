//! The limits of the job that this process runs in.

use super::job;
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_LIMIT_JOB_MEMORY, JOB_OBJECT_LIMIT_PROCESS_MEMORY, JOBOBJECT_EXTENDED_LIMIT_INFORMATION,
    JobObjectExtendedLimitInformation,
};

/// The most bytes that it may use, if there is a limit.
pub fn memory_limit() -> Option<usize> {
    // SAFETY: that is the class's type.
    let job: JOBOBJECT_EXTENDED_LIMIT_INFORMATION = unsafe { job::query(JobObjectExtendedLimitInformation) }?;
    let limits =
        [(JOB_OBJECT_LIMIT_JOB_MEMORY, job.JobMemoryLimit), (JOB_OBJECT_LIMIT_PROCESS_MEMORY, job.ProcessMemoryLimit)];
    limits
        .into_iter()
        .filter(|(flag, _)| job.BasicLimitInformation.LimitFlags & flag != 0)
        .map(|(_, bytes)| bytes)
        .min()
}
