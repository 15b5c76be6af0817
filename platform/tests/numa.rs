//! Moving pages between NUMA nodes. Containers often forbid it, so these tests have a harness that can skip them.

use libtest_mimic::{Arguments, Trial};

fn main() {
    libtest_mimic::run(&Arguments::from_args(), trials()).exit();
}

#[cfg(not(target_os = "linux"))]
fn trials() -> Vec<Trial> {
    Vec::new()
}

#[cfg(target_os = "linux")]
fn trials() -> Vec<Trial> {
    let is_forbidden = ggml_fat_platform::numa::move_pages(&[], 0).is_err();
    let trial = |name, test: fn()| {
        // A thread's policy would outlast its test.
        let alone = move || std::thread::spawn(test).join().map_err(|_| "it panicked".into());
        Trial::test(name, alone).with_ignored_flag(is_forbidden)
    };
    vec![
        trial(
            "whole_pages_move_though_they_were_not_mapped_yet",
            linux::whole_pages_move_though_they_were_not_mapped_yet,
        ),
        trial(
            "a_policy_of_the_memory_or_of_the_thread_is_obeyed",
            linux::a_policy_of_the_memory_or_of_the_thread_is_obeyed,
        ),
    ]
}

#[cfg(target_os = "linux")]
mod linux {
    use ggml_fat_platform::numa::move_pages;
    use std::os::fd::AsRawFd;
    use std::ptr;

    const BYTES: usize = 4 << 20;

    /// A file that is in the cache, and mapped, but has not been read through the mapping; and its number of pages.
    fn untouched_file(name: &str) -> (&'static [u8], usize) {
        let path = std::env::temp_dir().join(format!("ggml-fat-{name}-{}", std::process::id()));
        std::fs::write(&path, vec![7; BYTES]).unwrap();
        let file = std::fs::File::open(&path).unwrap();
        // Dirty pages may refuse to move.
        file.sync_all().unwrap();
        std::fs::remove_file(path).unwrap();
        // SAFETY: the mapping is as long as the file, which nothing else can reach, and is never removed.
        unsafe {
            let start = libc::mmap(ptr::null_mut(), BYTES, libc::PROT_READ, libc::MAP_SHARED, file.as_raw_fd(), 0);
            (std::slice::from_raw_parts(start.cast(), BYTES), BYTES / libc::sysconf(libc::_SC_PAGESIZE) as usize)
        }
    }

    pub fn whole_pages_move_though_they_were_not_mapped_yet() {
        let (memory, pages) = untouched_file("unmapped");
        assert_eq!(move_pages(&[&memory[..BYTES / 4], &memory[BYTES / 2 + 1..]], 0).unwrap(), pages * 3 / 4 - 1);
        assert!(move_pages(&[memory], 9999).is_err());
        assert!(memory.iter().all(|&byte| byte == 7));
    }

    pub fn a_policy_of_the_memory_or_of_the_thread_is_obeyed() {
        let (memory, pages) = untouched_file("policy");
        let ((bound, free), first_node) = (memory.split_at(BYTES / 4), &[1_u64]);
        // SAFETY: the set has 64 nodes, and a policy changes no contents.
        unsafe {
            let (mode, nodes) = (libc::MPOL_INTERLEAVE, first_node.as_ptr());
            assert_eq!(libc::syscall(libc::SYS_mbind, bound.as_ptr(), bound.len(), mode, nodes, 64_usize, 0), 0);
            assert_eq!(move_pages(&[bound, free], 0).unwrap(), pages * 3 / 4);
            assert_eq!(libc::syscall(libc::SYS_set_mempolicy, mode, nodes, 64_usize), 0);
        }
        assert_eq!(move_pages(&[bound, free], 0).unwrap(), 0);
    }
}
