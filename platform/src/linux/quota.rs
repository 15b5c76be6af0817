//! The share of CPU time that the process's control group allows.

use super::cgroup;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The least quota of the process's control group and those above it, in CPUs; none if there is no limit.
pub fn cpus() -> Option<f64> {
    least(&cgroup::folders("cpu"))
}

fn least(groups: &[PathBuf]) -> Option<f64> {
    groups.iter().filter_map(|group| quota_of(group)).reduce(f64::min)
}

/// No limit is `max` in version 2, and -1 in version 1.
fn quota_of(group: &Path) -> Option<f64> {
    let read = |name: &str| read_to_string(group.join(name)).ok();
    let text = read("cpu.max").or_else(|| Some(read("cpu.cfs_quota_us")? + " " + &read("cpu.cfs_period_us")?))?;
    let mut numbers = text.split_whitespace().map(|word| word.parse::<u64>().ok().filter(|&number| number > 0));
    Some(numbers.next()?? as f64 / numbers.next()?? as f64)
}

#[cfg(test)]
mod tests {
    use super::cgroup::Described;
    use super::*;

    #[test]
    fn the_least_quota_above_the_group_is_found_in_both_versions() {
        let tree = Described::new(
            "quota",
            &[
                ("two/pod/cpu.max", "190000 100000\n"),
                ("two/pod/box/cpu.max", "max 100000\n"),
                ("one/cpu.cfs_quota_us", "25000\n"),
                ("one/cpu.cfs_period_us", "10000\n"),
                ("one/job/cpu.cfs_quota_us", "-1\n"),
                ("one/job/cpu.cfs_period_us", "10000\n"),
            ],
        );
        let groups = ["0::/pod/box", "3:cpu,cpuacct:/box/job\n0::/", "0::/other", "4:cpuset:/box"];
        assert_eq!(groups.map(|groups| least(&tree.folders("cpu", groups))), [Some(1.9), Some(2.5), None, None]);
    }
}
