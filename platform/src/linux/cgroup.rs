//! Finding the control groups that limit this process.

use std::path::{Path, PathBuf};

/// The folders of the process's group for a controller, and of each group above it.
pub fn folders(controller: &str) -> Vec<PathBuf> {
    // A sandbox may show a container's limits in the usual place, yet list no mount for them.
    const USUAL: &str = "0 0 0:0 / /sys/fs/cgroup rw - cgroup2 none rw";
    let read = |file: &str| String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
    folders_in(controller, &read("/proc/self/cgroup"), &(read("/proc/self/mountinfo") + USUAL))
}

/// `groups` has lines of `number:controllers:path`, in which version 2 names no controller.
fn folders_in(controller: &str, groups: &str, mounts: &str) -> Vec<PathBuf> {
    let names_it = |list: &str| list.split(',').any(|name| name == controller);
    let mut folders = Vec::new();
    for (controllers, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':')) {
        for mount in mounts.lines().filter_map(Mount::parse) {
            let serves = match mount.kind {
                "cgroup2" => controllers.is_empty(),
                "cgroup" => names_it(controllers) && names_it(mount.options),
                _ => false,
            };
            // A container sees its own group as the top of the mount.
            if let Some(below) = Path::new(group).strip_prefix(mount.root).ok().filter(|_| serves) {
                folders.extend(below.ancestors().map(|group| mount.folder.join(group)));
            }
        }
    }
    folders.sort();
    folders.dedup();
    folders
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

/// Groups for a test. The folder `two` is version 2's mount, and `one` is version 1's, as the container `/box` sees it.
#[cfg(test)]
pub struct Described(PathBuf);

#[cfg(test)]
impl Described {
    pub fn new(name: &str, files: &[(&str, &str)]) -> Self {
        let top = std::env::temp_dir().join(format!("ggml-fat-{name}-{}", std::process::id()));
        for (file, text) in files {
            std::fs::create_dir_all(top.join(file).parent().unwrap()).unwrap();
            std::fs::write(top.join(file), text).unwrap();
        }
        Self(top)
    }

    pub fn folders(&self, controller: &str, groups: &str) -> Vec<PathBuf> {
        let top = self.0.display();
        let two = format!("1 0 0:1 / {top}/two rw shared:4 - cgroup2 none rw");
        let one = format!("2 0 0:2 /box {top}/one rw - cgroup none rw,cpu,cpuacct,memory");
        folders_in(controller, groups, &[two, one].join("\n"))
    }
}

#[cfg(test)]
impl Drop for Described {
    fn drop(&mut self) {
        std::fs::remove_dir_all(&self.0).unwrap();
    }
}
