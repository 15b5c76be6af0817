//! The programs and libraries that a process has loaded.

use std::ptr;
use windows_sys::Win32::Foundation::{HANDLE, HMODULE};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;

/// Their addresses; none if the process may not be read.
pub fn of(process: HANDLE) -> Vec<HMODULE> {
    let (mut modules, mut needed) = (Vec::new(), 512 * size_of::<HMODULE>() as u32);
    while needed as usize > size_of_val(&*modules) {
        modules.resize(needed as usize / size_of::<HMODULE>(), ptr::null_mut());
        // SAFETY: the size is the list's own.
        if unsafe { K32EnumProcessModules(process, modules.as_mut_ptr(), needed, &raw mut needed) } == 0 {
            return Vec::new();
        }
    }
    modules.truncate(needed as usize / size_of::<HMODULE>());
    modules
}
