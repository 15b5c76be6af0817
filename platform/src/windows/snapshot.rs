//! The processes and threads that there are now.

use std::os::windows::io::{AsRawHandle, HandleOrInvalid, HandleOrNull, OwnedHandle};
use windows_sys::Win32::Foundation::HANDLE;
use windows_sys::Win32::System::Diagnostics::ToolHelp as help;
use windows_sys::Win32::System::Threading::{OpenProcess, OpenThread};

type Step<T> = unsafe extern "system" fn(HANDLE, *mut T) -> i32;

/// # Safety
/// `entry` has its size set, and is what `first` and `next` fill for `kind`.
unsafe fn list<T: Copy>(kind: u32, mut entry: T, first: Step<T>, next: Step<T>) -> Vec<T> {
    // SAFETY: the handle is new or invalid, and the caller vouches for the entry.
    unsafe {
        let snapshot = OwnedHandle::try_from(HandleOrInvalid::from_raw_handle(help::CreateToolhelp32Snapshot(kind, 0)));
        let Ok(snapshot) = snapshot else { return Vec::new() };
        let steps = std::iter::once(first).chain(std::iter::repeat(next));
        steps.map_while(|step| (step(snapshot.as_raw_handle(), &raw mut entry) != 0).then_some(entry)).collect()
    }
}

/// Each process's id, and its parent's.
pub fn processes() -> impl Iterator<Item = (u32, u32)> {
    let entry = help::PROCESSENTRY32W { dwSize: size_of::<help::PROCESSENTRY32W>() as u32, ..Default::default() };
    // SAFETY: the entry has its size, and is of that kind.
    let all = unsafe { list(help::TH32CS_SNAPPROCESS, entry, help::Process32FirstW, help::Process32NextW) };
    all.into_iter().map(|process| (process.th32ProcessID, process.th32ParentProcessID))
}

pub fn open_process(id: u32, access: u32) -> Option<OwnedHandle> {
    // SAFETY: the handle is new or null.
    unsafe { HandleOrNull::from_raw_handle(OpenProcess(access, 0, id)) }.try_into().ok()
}

/// Opens each thread of a process.
pub fn open_threads(process: u32, access: u32) -> impl Iterator<Item = OwnedHandle> {
    let entry = help::THREADENTRY32 { dwSize: size_of::<help::THREADENTRY32>() as u32, ..Default::default() };
    // SAFETY: the entry has its size, and is of that kind.
    let all = unsafe { list(help::TH32CS_SNAPTHREAD, entry, help::Thread32First, help::Thread32Next) };
    all.into_iter().filter(move |thread| thread.th32OwnerProcessID == process).filter_map(move |thread| {
        // SAFETY: the handle is new or null.
        unsafe { HandleOrNull::from_raw_handle(OpenThread(access, 0, thread.th32ThreadID)) }.try_into().ok()
    })
}
