//! The share of CPU time that the process's job allows.

use super::job;
use windows_sys::Win32::System::JobObjects::{
    JOB_OBJECT_CPU_RATE_CONTROL_ENABLE as ENABLE, JOB_OBJECT_CPU_RATE_CONTROL_HARD_CAP as HARD_CAP,
    JOB_OBJECT_CPU_RATE_CONTROL_MIN_MAX_RATE as MIN_MAX, JobObjectCpuRateControlInformation,
};
use windows_sys::Win32::System::Threading::{ALL_PROCESSOR_GROUPS, GetActiveProcessorCount};

/// The job's cap, in CPUs; none if there is no limit.
pub fn cpus() -> Option<f64> {
    // SAFETY: the answer is a word of flags and a word of rates, and the second call only reads.
    let ([flags, rates], all) =
        unsafe { (job::query(JobObjectCpuRateControlInformation)?, GetActiveProcessorCount(ALL_PROCESSOR_GROUPS)) };
    cap(flags, rates, all)
}

/// A rate is in ten-thousandths of the whole machine. A weight, or a rate that is not a cap, lets the job use more.
fn cap(flags: u32, rates: u32, cpus: u32) -> Option<f64> {
    let rate = match flags & (ENABLE | HARD_CAP | MIN_MAX) {
        flags if flags == ENABLE | HARD_CAP => rates,
        flags if flags == ENABLE | MIN_MAX => rates >> 16,
        _ => 0,
    };
    (rate > 0).then(|| f64::from(rate) * f64::from(cpus) / 10_000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_cap_is_a_quota() {
        assert_eq!(cap(ENABLE | HARD_CAP, 2500, 6), Some(1.5));
        assert_eq!(cap(ENABLE | MIN_MAX, (5000 << 16) + 100, 128), Some(64.0));
        assert_eq!([cap(ENABLE, 2500, 6), cap(HARD_CAP, 2500, 6)], [None; 2]);
    }
}
