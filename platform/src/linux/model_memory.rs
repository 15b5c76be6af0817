//! The memory and the files that a host keeps a model's weights in.

use std::fs::{self, File};
use std::io::Read;
use std::ops::Range;

fn page() -> usize {
    // SAFETY: the call only reads.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Gives advice on the pages that hold some bytes. It does nothing where the kernel does not take it.
///
/// # Safety
/// The advice does no harm to any byte of those pages.
unsafe fn advise(Range { start, end }: Range<usize>, advice: i32) {
    let start = start - start % page();
    // SAFETY: the caller's promise.
    unsafe { libc::madvise(start as *mut _, end.saturating_sub(start), advice) };
}

/// Asks for large pages in memory that has not been touched yet. They are quicker to get, and to stream.
pub fn prefer_large_pages(start: *mut u8, len: usize) {
    // SAFETY: this changes no byte.
    unsafe { advise(start.addr()..start.addr() + len, libc::MADV_HUGEPAGE) };
}

/// Starts reading the pages of a mapped file that are not in memory, and does not wait for them.
pub fn read_ahead(bytes: &[u8]) {
    /// The kernel reads no more than its own read-ahead for one call, and this is the usual least.
    const AT_ONCE: usize = 128 << 10;
    let Range { start, end } = bytes.as_ptr_range();
    for first in (start.addr() - start.addr() % page()..end.addr()).step_by(AT_ONCE) {
        // SAFETY: this changes no byte.
        unsafe { advise(first..end.addr().min(first + AT_ONCE), libc::MADV_WILLNEED) };
    }
}

/// A count that grows whenever a disk is read for this process.
pub fn blocks_read() -> u64 {
    let mut usage = std::mem::MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the call fills the record, and all zeros are a valid one.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_SELF, usage.as_mut_ptr());
        usage.assume_init()
    };
    (usage.ru_inblock + usage.ru_majflt) as u64
}

/// Bytes of a file that is mapped as shared, so that their pages can be dropped and come back the same.
pub struct Mapped<'a> {
    bytes: &'a [u8],
    /// The addresses of the whole mapping.
    mapping: Range<usize>,
}

impl<'a> Mapped<'a> {
    /// `None` for any other memory, and for too few bytes to be worth the look.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let mappings = (bytes.len() >= 16 * page()).then(shared_files)?;
        Some(Self { bytes, mapping: mappings.into_iter().find(|mapping| holds(mapping, bytes))? })
    }

    /// Takes the pages of some of the bytes out of the process. The system's cache of the file keeps them while it has room.
    pub fn give_back(&self, part: &[u8]) {
        let (whole, part) = (self.bytes.as_ptr_range(), part.as_ptr_range());
        if whole.start <= part.start && part.end <= whole.end {
            let start = part.start.addr().saturating_sub(MAPPED_TOGETHER).max(self.mapping.start);
            // Before the end, other threads are still reading what follows.
            let beyond = if part.end == whole.end { MAPPED_TOGETHER } else { 0 };
            let end = (part.end.addr() + beyond).min(self.mapping.end);
            // SAFETY: the pages lie in one shared mapping of a file, which keeps what they hold.
            unsafe { advise(start..end, libc::MADV_DONTNEED) };
        }
    }

    /// Gives back all the bytes, and keeps them from coming back with their neighbours. The system maps up to 2 MiB of a file
    /// when one byte is read, but never across a change of advice, so a small tensor between two large ones then takes only its own pages.
    pub fn retire(self) {
        let Range { start, end } = self.bytes.as_ptr_range();
        let inner = start.addr().next_multiple_of(page())..end.addr() - end.addr() % page();
        // SAFETY: this changes no byte.
        unsafe { advise(inner, libc::MADV_NOHUGEPAGE) };
        self.give_back(self.bytes);
    }
}

/// Reading a byte of a file may bring back so many of those on either side, which were given back already.
const MAPPED_TOGETHER: usize = 2 << 20;

/// The addresses at which files are mapped as shared, and only to be read.
fn shared_files() -> Vec<Range<usize>> {
    let mapping = |line: &str| {
        let mut fields = line.split_whitespace();
        let (start, end) = fields.next()?.split_once('-')?;
        let [start, end] = [usize::from_str_radix(start, 16).ok()?, usize::from_str_radix(end, 16).ok()?];
        (fields.next()? == "r--s" && fields.nth(2)? != "0").then_some(start..end)
    };
    fs::read_to_string("/proc/self/maps").unwrap_or_default().lines().filter_map(mapping).collect()
}

fn holds(mapping: &Range<usize>, bytes: &[u8]) -> bool {
    mapping.start <= bytes.as_ptr().addr() && bytes.as_ptr_range().end.addr() <= mapping.end
}

/// Mapped files that do not all fit in memory.
pub struct Overflow(Vec<Range<usize>>);

impl Overflow {
    /// The files that this process has mapped, if they have more than the `available` bytes, and have nearly filled those.
    pub fn of(available: usize) -> Option<Self> {
        let pages: usize = fs::read_to_string("/proc/self/statm").ok()?.split_whitespace().nth(2)?.parse().ok()?;
        let files = (pages * page() >= available - available / 16).then(shared_files)?;
        (files.iter().map(Range::len).sum::<usize>() > available).then_some(Self(files))
    }

    fn has(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|mapping| holds(mapping, bytes))
    }

    /// Whether the middle of some bytes would have to be read from the disk. The system tells that only to a process
    /// that owns the file or may write it.
    pub fn is_absent(&self, bytes: &[u8]) -> bool {
        let (middle, mut state) = (bytes.as_ptr().addr() + bytes.len() / 2, 1);
        // SAFETY: the call writes one byte for the one page.
        unsafe { libc::mincore((middle - middle % page()) as *mut _, 1, &raw mut state) };
        state & 1 == 0 && self.has(bytes)
    }

    /// Takes some bytes out of the system's cache, unless another process uses them.
    pub fn evict(&self, bytes: &[u8]) {
        if self.has(bytes) {
            let Range { start, end } = bytes.as_ptr_range();
            // SAFETY: this changes no byte.
            unsafe { advise(start.addr()..end.addr(), libc::MADV_PAGEOUT) };
        }
    }
}

/// The total size of the files that this process has open and that start with `magic`.
pub fn open_bytes(magic: [u8; 4]) -> usize {
    let size = |path: std::path::PathBuf| {
        // Opening a pipe or a device could block, or take its data.
        let (metadata, mut start) = (fs::metadata(&path).ok().filter(fs::Metadata::is_file)?, [0; 4]);
        let name = fs::read_link(&path).ok().filter(|_| metadata.len() >= 1 << 20)?;
        File::open(path).ok()?.read_exact(&mut start).ok()?;
        (start == magic).then_some((name, metadata.len() as usize))
    };
    let entries = fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    entries.filter_map(|entry| size(entry.path())).collect::<std::collections::BTreeMap<_, _>>().values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::fd::AsRawFd;

    #[test]
    fn only_a_shared_files_pages_are_given_back_and_they_come_back_whole() {
        const LEN: usize = 1 << 20;
        let path = std::env::temp_dir().join(format!("ggml-fat-mapped-{}", std::process::id()));
        fs::write(&path, b"Fat?".repeat(LEN / 4)).unwrap();
        let files = [File::open(&path).unwrap(), File::open(&path).unwrap()];
        assert_eq!([open_bytes(*b"Fat?"), open_bytes(*b"Fat!")], [LEN, 0]);
        fs::remove_file(path).unwrap();
        // SAFETY: the mappings are new, and are never unmapped.
        let [shared, private] = [libc::MAP_SHARED, libc::MAP_PRIVATE].map(|kind| unsafe {
            let start = libc::mmap(std::ptr::null_mut(), LEN, libc::PROT_READ, kind, files[0].as_raw_fd(), 0);
            std::slice::from_raw_parts(start.cast::<u8>(), LEN)
        });
        assert!(Mapped::of(private).is_none() && Mapped::of(&vec![1; LEN]).is_none());
        let resident = || {
            let details = fs::read_to_string("/proc/self/smaps").unwrap();
            let own = details.split_once(&format!("{:x}-", shared.as_ptr().addr())).unwrap().1;
            own.split_once("Rss:").unwrap().1.split_whitespace().next().unwrap().parse::<usize>().unwrap() << 10
        };
        assert!(shared == private && resident() == LEN);
        let tensor = &shared[LEN / 4..LEN / 2];
        Mapped::of(tensor).unwrap().retire();
        assert!(resident() == 0 && shared == private);
    }

    #[test]
    fn only_the_unread_pages_of_a_file_that_overflows_are_absent() {
        const LEN: usize = 1 << 30;
        let path = std::env::temp_dir().join(format!("ggml-fat-overflow-{}", std::process::id()));
        File::create(&path).unwrap().set_len(LEN as u64).unwrap();
        let file = File::open(&path).unwrap();
        fs::remove_file(path).unwrap();
        // SAFETY: the mappings are new, and are never unmapped.
        let [shared, private] = [libc::MAP_SHARED, libc::MAP_PRIVATE].map(|kind| unsafe {
            let start = libc::mmap(std::ptr::null_mut(), LEN, libc::PROT_READ, kind, file.as_raw_fd(), 0);
            std::slice::from_raw_parts(start.cast::<u8>(), LEN)
        });
        // The file is larger than this much memory, but has not filled it.
        assert!(Overflow::of(LEN - 1).is_none());
        let (overflow, shared, private) = (Overflow::of(1 << 10).unwrap(), &shared[..1 << 20], &private[..1 << 20]);
        assert!(overflow.is_absent(shared) && !overflow.is_absent(private));
        assert!(shared.iter().all(|&byte| byte == 0) && !overflow.is_absent(shared));
        overflow.evict(shared);
        assert_eq!(shared, private);
    }
}
