//! A thread's identity and priority.

/// Tells the living threads apart. Unlike the standard library's, it registers no destructor in a host's thread.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id(libc::pthread_t);

/// The calling thread.
pub fn id() -> Id {
    // SAFETY: it cannot fail.
    Id(unsafe { libc::pthread_self() })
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
    unsafe { libc::pthread_setschedparam(id().0, policy, &libc::sched_param { sched_priority }) == 0 }
}
