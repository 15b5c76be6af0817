//! The share of CPU time that the process's control group allows.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// The least quota of the process's control group and those above it, in CPUs; none if there is no limit.
pub fn cpus() -> Option<f64> {
    let read = |file: &str| std::fs::read(file).map(|bytes| String::from_utf8_lossy(&bytes).into_owned()).ok();
    least(&read("/proc/self/cgroup")?, &read("/proc/self/mountinfo")?)
}

/// `groups` has lines of `number:controllers:path`, in which version 2 names no controller.
fn least(groups: &str, mounts: &str) -> Option<f64> {
    let names_cpu = |list: &str| list.split(',').any(|name| name == "cpu");
    let mut quotas = Vec::new();
    for line in groups.lines() {
        let Some((controllers, group)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':')) else {
            continue;
        };
        for mount in mounts.lines().filter_map(Mount::parse) {
            let serves = match mount.kind {
                "cgroup2" => controllers.is_empty(),
                "cgroup" => names_cpu(controllers) && names_cpu(mount.options),
                _ => false,
            };
            // A container sees its own group as the top of the mount.
            if let Some(below) = Path::new(group).strip_prefix(mount.root).ok().filter(|_| serves) {
                quotas.extend(below.ancestors().filter_map(|group| quota_of(&mount.folder.join(group))));
            }
        }
    }
    quotas.into_iter().reduce(f64::min)
}

struct Mount<'a> {
    root: &'a str,
    folder: PathBuf,
    kind: &'a str,
    options: &'a str,
}

impl<'a> Mount<'a> {
    fn parse(line: &'a str) -> Option<Self> {
        let (place, system) = line.split_once(" - ")?;
        let (mut place, mut system) = (place.split(' '), system.split(' '));
        let (root, folder) = (place.nth(3)?, place.next()?.replace("\\040", " ").into());
        Some(Self { root, folder, kind: system.next()?, options: system.nth(1)? })
    }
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
    use super::*;

    #[test]
    fn the_least_quota_above_the_group_is_found_in_both_versions() {
        let top = std::env::temp_dir().join(format!("ggml-fat-quota-{}", std::process::id()));
        for (file, text) in [
            ("two/pod/cpu.max", "190000 100000\n"),
            ("two/pod/box/cpu.max", "max 100000\n"),
            ("one/cpu.cfs_quota_us", "25000\n"),
            ("one/cpu.cfs_period_us", "10000\n"),
            ("one/job/cpu.cfs_quota_us", "-1\n"),
            ("one/job/cpu.cfs_period_us", "10000\n"),
        ] {
            std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            std::fs::write(top.join(file), text).unwrap();
        }
        let mounts = format!(
            "1 0 0:1 / {0}/two rw shared:4 - cgroup2 none rw\n2 0 0:2 /box {0}/one rw - cgroup none rw,cpu,cpuacct\n",
            top.display()
        );
        let groups = ["0::/pod/box", "3:cpu,cpuacct:/box/job\n0::/", "0::/other", "4:cpuset:/box"];
        let found = groups.map(|groups| least(groups, &mounts));
        std::fs::remove_dir_all(top).unwrap();
        assert_eq!(found, [Some(1.9), Some(2.5), None, None]);
    }
}
