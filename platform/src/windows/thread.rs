//! Starting threads in another program's process, and their priority.

use super::library::Library;
use crate::cpus::Mask;
use std::ffi::{CStr, c_void};
use std::mem::ManuallyDrop;
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::ptr;
use std::sync::Arc;
use windows_sys::Win32::Foundation::HMODULE;
use windows_sys::Win32::System::LibraryLoader::{FreeLibraryAndExitThread, GetModuleHandleA, GetProcAddress};
use windows_sys::Win32::System::Threading as system;

const STACK: usize = 2 << 20;
/// How many milliseconds a thread that has done its work gets to end. It cannot while its joiner holds the loader's
/// lock, as a host's destructor may.
const GRACE: u32 = 100;

struct Shared {
    work: Box<dyn Fn() + Send + Sync>,
    /// An event that is set when the work has returned.
    done: OwnedHandle,
    /// The thread's own reference to this code, which it gives up as it ends.
    code: ManuallyDrop<Library>,
}

/// A thread whose work is waited for when this is dropped.
pub struct Thread {
    handle: OwnedHandle,
    shared: Arc<Shared>,
}

impl Thread {
    /// Runs `work`, which must not panic, on a new thread; none if the system refuses.
    pub fn start(name: &CStr, work: impl Fn() + Send + Sync + 'static) -> Option<Self> {
        unsafe extern "system" fn enter(shared: *mut c_void) -> u32 {
            // SAFETY: what is shared is kept until the event is set, and is not used after that.
            unsafe {
                let shared = &*shared.cast::<Shared>();
                let (done, code): (_, HMODULE) = (shared.done.as_raw_handle(), shared.code.handle());
                (shared.work)();
                system::SetEvent(done);
                FreeLibraryAndExitThread(code, 0)
            }
        }
        // SAFETY: each handle is new or null, and `enter` gets the pointer that it expects.
        unsafe {
            let owned = |handle| OwnedHandle::try_from(HandleOrNull::from_raw_handle(handle)).ok();
            let done = owned(system::CreateEventW(ptr::null(), 1, 0, ptr::null()))?;
            let shared = Arc::new(Shared { work: Box::new(work), done, code: ManuallyDrop::new(Library::own()?) });
            let (argument, flags) = (Arc::as_ptr(&shared).cast(), system::STACK_SIZE_PARAM_IS_A_RESERVATION);
            let Some(handle) =
                owned(system::CreateThread(ptr::null(), STACK, Some(enter), argument, flags, ptr::null_mut()))
            else {
                drop(Arc::into_inner(shared).map(|shared| ManuallyDrop::into_inner(shared.code)));
                return None;
            };
            describe(&handle, name);
            Some(Self { handle, shared })
        }
    }

    /// Confines the thread. Returns whether the system agreed.
    pub fn confine(&self, mask: &Mask) -> bool {
        // SAFETY: the handle is open.
        unsafe { mask.confine(self.handle.as_raw_handle()) }
    }
}

/// Names a thread for debuggers. The function is looked up, since Windows Server 2016 has it only in this library, and
/// would refuse to load a DLL that imports it.
fn describe(thread: &OwnedHandle, name: &CStr) {
    type Describe = unsafe extern "system" fn(RawHandle, *const u16) -> i32;
    let name: Vec<u16> = name.to_bytes_with_nul().iter().map(|&byte| byte.into()).collect();
    // SAFETY: the library is part of every process, the function has this type, and each name is terminated.
    unsafe {
        let library = GetModuleHandleA(c"kernelbase.dll".as_ptr().cast());
        if let Some(function) = GetProcAddress(library, c"SetThreadDescription".as_ptr().cast()) {
            std::mem::transmute::<unsafe extern "system" fn() -> isize, Describe>(function)(
                thread.as_raw_handle(),
                name.as_ptr(),
            );
        }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // A process that is exiting has killed the thread, which then never sets the event.
        let either = [self.handle.as_raw_handle(), self.shared.done.as_raw_handle()];
        // SAFETY: both handles are open.
        unsafe {
            system::WaitForMultipleObjects(2, either.as_ptr(), 0, system::INFINITE);
            system::WaitForSingleObject(either[0], GRACE);
        }
    }
}

/// Gives the calling thread one of ggml's priorities, from -1 (low) to 3 (real time); 0 leaves its priority. At all but
/// the lowest it opts out of power throttling, which would keep it on a slow core. Returns whether the system agreed.
pub fn set_priority(priority: i32) -> bool {
    let unthrottled = system::THREAD_POWER_THROTTLING_STATE {
        Version: system::THREAD_POWER_THROTTLING_CURRENT_VERSION,
        ControlMask: system::THREAD_POWER_THROTTLING_EXECUTION_SPEED,
        StateMask: 0,
    };
    // SAFETY: the handle is the calling thread's, and the size is the state's own.
    unsafe {
        let (thread, size) = (system::GetCurrentThread(), size_of_val(&unthrottled) as u32);
        if priority >= 0 {
            // A Windows that refuses this does not throttle.
            system::SetThreadInformation(thread, system::ThreadPowerThrottling, (&raw const unthrottled).cast(), size);
        }
        let level = match priority {
            ..0 => system::THREAD_PRIORITY_BELOW_NORMAL,
            0 => return true,
            1 => system::THREAD_PRIORITY_ABOVE_NORMAL,
            2 => system::THREAD_PRIORITY_HIGHEST,
            3.. => system::THREAD_PRIORITY_TIME_CRITICAL,
        };
        system::SetThreadPriority(thread, level) != 0
    }
}
