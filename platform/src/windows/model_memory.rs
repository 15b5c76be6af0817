//! The memory and the files that a host keeps a model's weights in.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::Read;
use std::mem::MaybeUninit;
use std::os::windows::ffi::OsStringExt;
use windows_sys::Win32::Storage::FileSystem::{FILE_TYPE_DISK, GetFileType, GetFinalPathNameByHandleW};
use windows_sys::Win32::System::Memory::{MEM_MAPPED, MEMORY_BASIC_INFORMATION, VirtualQuery, VirtualUnlock};

/// Does nothing: large pages need a privilege here, and cannot be asked for once memory is allocated.
pub fn prefer_large_pages(_start: *mut u8, _len: usize) {}

/// Does nothing, since [`blocks_read`] never grows.
pub fn read_ahead(_bytes: &[u8]) {}

/// Mapped files that do not all fit in memory. None is ever found, for the same reason.
pub enum Overflow {}

impl Overflow {
    /// Always `None`.
    pub fn of(_available: usize) -> Option<Self> {
        None
    }

    /// Whether some bytes would have to be read from the disk.
    pub fn is_absent(&self, _bytes: &[u8]) -> bool {
        match *self {}
    }

    /// Takes some bytes out of the system's cache.
    pub fn evict(&self, _bytes: &[u8]) {
        match *self {}
    }
}

/// Always 0: the count of page faults here does not tell those that read a disk from the others.
pub fn blocks_read() -> u64 {
    0
}

/// Bytes of a mapped file, whose pages can leave the process and come back the same.
pub struct Mapped<'a>(&'a [u8]);

impl<'a> Mapped<'a> {
    /// `None` for any other memory.
    pub fn of(bytes: &'a [u8]) -> Option<Self> {
        let mut region = MaybeUninit::<MEMORY_BASIC_INFORMATION>::zeroed();
        // SAFETY: the call only describes the address, and all zeros are a valid description.
        let region = unsafe {
            VirtualQuery(bytes.as_ptr().cast(), region.as_mut_ptr(), size_of_val(&region));
            region.assume_init()
        };
        (region.Type == MEM_MAPPED).then_some(Self(bytes))
    }

    /// Takes the pages of some of the bytes out of the process. The system's cache of the file keeps them while it has room.
    pub fn give_back(&self, part: &[u8]) {
        if self.0.as_ptr_range().contains(&part.as_ptr()) {
            // SAFETY: unlocking pages that are not locked takes them out of the working set, and changes no byte.
            unsafe { VirtualUnlock(part.as_ptr().cast(), part.len()) };
        }
    }

    /// Gives back all the bytes.
    pub fn retire(self) {
        self.give_back(self.0);
    }
}

/// The total size of the files that this process has open and that start with `magic`.
pub fn open_bytes(magic: [u8; 4]) -> usize {
    /// Handles are multiples of four, and are given out from the bottom.
    const MOST_HANDLES: usize = 16 << 10;
    let size = |number: usize| {
        let (handle, mut name, mut start) = (std::ptr::without_provenance_mut(4 * number), [0; 1024], [0; 4]);
        // SAFETY: both calls fail for what is no file's handle, and neither changes the file or its position.
        let len = unsafe {
            let is_file = GetFileType(handle) == FILE_TYPE_DISK;
            is_file.then(|| GetFinalPathNameByHandleW(handle, name.as_mut_ptr(), name.len() as u32, 0))?
        };
        let path = OsString::from_wide(name.get(..len as usize)?);
        let mut file = File::open(&path).ok()?;
        file.read_exact(&mut start).ok().filter(|()| start == magic)?;
        Some((path, file.metadata().ok()?.len() as usize))
    };
    (1..MOST_HANDLES).filter_map(size).collect::<BTreeMap<_, _>>().values().sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_open_file_is_counted_once() {
        let path = std::env::temp_dir().join(format!("ggml-fat-open-{}", std::process::id()));
        std::fs::write(&path, b"Fat?".repeat(25)).unwrap();
        let files = [File::open(&path).unwrap(), File::open(&path).unwrap()];
        assert_eq!([open_bytes(*b"Fat?"), open_bytes(*b"Fat!")], [100, 0]);
        drop(files);
        std::fs::remove_file(path).unwrap();
    }
}
