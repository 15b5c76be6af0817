//! The job object that this process runs in, which is how Windows limits a container.

use std::ptr;
use windows_sys::Win32::System::JobObjects::{JOBOBJECTINFOCLASS, QueryInformationJobObject};

/// One kind of its limits, unless there is no job.
///
/// # Safety
/// `T` is plain data, and what `class` asks for.
pub unsafe fn query<T>(class: JOBOBJECTINFOCLASS) -> Option<T> {
    // SAFETY: all zeros is plain data, and the size is its own.
    unsafe {
        let (mut answer, size) = (std::mem::zeroed::<T>(), size_of::<T>() as u32);
        let found = QueryInformationJobObject(ptr::null_mut(), class, (&raw mut answer).cast(), size, ptr::null_mut());
        (found != 0).then_some(answer)
    }
}
