//! Starting threads in another program's process, and their priority.

use crate::cpus::Mask;
use std::ffi::{CStr, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

const STACK: usize = 2 << 20;
/// A thread is started only if this much address space is left besides, for its working memory and the host's.
const HEADROOM: usize = 32 << 20;

type Work = Box<dyn Fn() + Send + Sync>;

/// A thread that is joined when this is dropped.
///
/// The standard library's threads allocate as they start, and abort the process if they cannot. This one does not.
pub struct Thread {
    id: libc::pthread_t,
    _work: Arc<Work>,
}

impl Thread {
    /// Runs `work`, which must not panic, on a new thread; none if the system refuses or memory is short.
    pub fn start(name: &CStr, work: impl Fn() + Send + Sync + 'static) -> Option<Self> {
        extern "C" fn enter(work: *mut c_void) -> *mut c_void {
            // SAFETY: the work is kept until the thread has been joined.
            (unsafe { &*work.cast::<Work>() })();
            ptr::null_mut()
        }
        let work = has_room(STACK + HEADROOM).then(|| Arc::new(Box::new(work) as Work))?;
        let (mut id, mut attributes) = (0, MaybeUninit::uninit());
        // SAFETY: the attributes are initialised before use, and `enter` gets the pointer that it expects.
        unsafe {
            libc::pthread_attr_init(attributes.as_mut_ptr());
            libc::pthread_attr_setstacksize(attributes.as_mut_ptr(), STACK);
            let argument = ptr::from_ref::<Work>(&work).cast_mut().cast();
            let status = libc::pthread_create(&raw mut id, attributes.as_ptr(), enter, argument);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
            (status == 0).then(|| {
                libc::pthread_setname_np(id, name.as_ptr());
                Self { id, _work: work }
            })
        }
    }

    /// Confines the thread. Returns whether the system agreed.
    pub fn confine(&self, mask: &Mask) -> bool {
        // SAFETY: only dropping joins the thread.
        unsafe { mask.confine(self.id) }
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread is joined once.
        unsafe { libc::pthread_join(self.id, ptr::null_mut()) };
    }
}

fn has_room(bytes: usize) -> bool {
    let (access, kind) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: the kernel chooses the address, and nothing else learns it.
    unsafe {
        let memory = libc::mmap(ptr::null_mut(), bytes, access, kind, -1, 0);
        memory != libc::MAP_FAILED && libc::munmap(memory, bytes) == 0
    }
}

/// Gives the calling thread one of ggml's priorities, from -1 (low) to 3 (real time); 0 changes nothing. Returns
/// whether the system agreed.
pub fn set_priority(priority: i32) -> bool {
    let (policy, sched_priority) = match priority {
        ..0 => (libc::SCHED_BATCH, 0),
        0 => return true,
        1 => (libc::SCHED_FIFO, 40),
        2 => (libc::SCHED_FIFO, 80),
        3.. => (libc::SCHED_FIFO, 90),
    };
    // SAFETY: the handle is the calling thread's, and the parameter outlives the call.
    unsafe { libc::pthread_setschedparam(libc::pthread_self(), policy, &libc::sched_param { sched_priority }) == 0 }
}
