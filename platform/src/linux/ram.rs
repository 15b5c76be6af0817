//! The memory that this process may use: the machine's, within its container's limit. Each call reads a few files.

use super::cgroup;
use std::fs::read_to_string;
use std::path::{Path, PathBuf};

/// All of it, in bytes.
pub fn total() -> usize {
    // SAFETY: these only read.
    let [pages, page] = unsafe { [libc::sysconf(libc::_SC_PHYS_PAGES), libc::sysconf(libc::_SC_PAGE_SIZE)] };
    within(pages.max(0) as usize * page.max(0) as usize, &cgroup::folders("memory"), limit)
}

/// The bytes that can be taken now without swapping. Cached files count, mapped ones too, since they can be read again.
pub fn available() -> usize {
    let kibibytes = read_to_string("/proc/meminfo").ok().and_then(|text| field(&text, "MemAvailable:"));
    within(kibibytes.map_or_else(total, |count| count << 10), &cgroup::folders("memory"), room)
}

/// What ggml's hosts expect a CPU to call free. Here that is all of it.
pub fn called_free() -> usize {
    total()
}

fn within(machine: usize, groups: &[PathBuf], bound: fn(&Path) -> Option<usize>) -> usize {
    groups.iter().filter_map(|group| bound(group)).fold(machine, usize::min)
}

/// The least number among some of a group's files. Version 2 writes `max` for no limit.
fn least_of(group: &Path, files: &[&str]) -> Option<usize> {
    files.iter().filter_map(|file| read_to_string(group.join(file)).ok()?.trim().parse().ok()).min()
}

/// Above `memory.high` a group is not killed, but it is slowed to a crawl.
fn limit(group: &Path) -> Option<usize> {
    least_of(group, &["memory.max", "memory.high", "memory.limit_in_bytes"])
}

fn room(group: &Path) -> Option<usize> {
    let limit = limit(group)?;
    let used = least_of(group, &["memory.current", "memory.usage_in_bytes"]).unwrap_or(0);
    let counts = read_to_string(group.join("memory.stat")).unwrap_or_default();
    // In version 1, only the totals count the groups below.
    let count = |name| field(&counts, &format!("total_{name}")).or_else(|| field(&counts, name)).unwrap_or(0);
    Some(limit.saturating_sub(used.saturating_sub(count("active_file") + count("inactive_file"))))
}

/// The number that follows `name` at the start of a line.
fn field(text: &str, name: &str) -> Option<usize> {
    let mut lines = text.lines().map(str::split_whitespace);
    lines.find_map(|mut words| words.next().filter(|&first| first == name).and_then(|_| words.next()?.parse().ok()))
}

#[cfg(test)]
mod tests {
    use super::cgroup::Described;
    use super::*;

    #[test]
    fn the_tightest_group_bounds_the_total_and_what_is_left() {
        let tree = Described::new(
            "memory",
            &[
                ("two/pod/memory.max", "2000\n"),
                ("two/pod/memory.current", "1900\n"),
                ("two/pod/memory.stat", "anon 1500\ninactive_file 300\nactive_file 100\n"),
                ("two/pod/box/memory.max", "max\n"),
                ("two/pod/box/memory.high", "1000\n"),
                ("two/pod/box/memory.current", "100\n"),
                ("one/memory.limit_in_bytes", "3000\n"),
                ("one/memory.usage_in_bytes", "2000\n"),
                ("one/memory.stat", "active_file 1\ntotal_active_file 200\ntotal_inactive_file 50\n"),
                ("one/job/memory.limit_in_bytes", "9223372036854771712\n"),
            ],
        );
        let found = ["0::/pod/box", "4:memory:/box/job\n0::/", "0::/other"].map(|groups| {
            let groups = tree.folders("memory", groups);
            [within(24000, &groups, limit), within(20000, &groups, room)]
        });
        assert_eq!(found, [[1000, 500], [3000, 1250], [24000, 20000]]);
    }

    #[test]
    fn some_of_this_machines_memory_is_taken() {
        assert!((1..total()).contains(&available()));
    }
}
