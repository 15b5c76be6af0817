//! The engine's calls to the operating system.

/// How many CPUs the calling thread may keep busy, by its affinity and its control group's quota.
pub fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Confines the calling thread to `cpus`. Returns whether the system agreed.
pub fn pin_thread(cpus: &[usize]) -> bool {
    // SAFETY: all zeros is an empty set, each index is in range, and the size is the set's own.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        for &cpu in cpus.iter().filter(|&&cpu| cpu < libc::CPU_SETSIZE as usize) {
            libc::CPU_SET(cpu, &mut set);
        }
        libc::sched_setaffinity(0, size_of_val(&set), &raw const set) == 0
    }
}

/// Gives the calling thread one of ggml's priorities, from -1 (low) to 3 (real time); 0 changes nothing. Returns
/// whether the system agreed.
pub fn set_thread_priority(priority: i32) -> bool {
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
