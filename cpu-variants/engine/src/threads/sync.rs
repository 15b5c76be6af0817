//! What the barrier is built from. Its tests supply other versions, which explore or count.

pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize, fence};
pub use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

/// Spins until `done`, for about `limit` at most. Returns whether it came true.
pub fn spin(limit: Duration, done: impl Fn() -> bool) -> bool {
    let mut start = None;
    loop {
        for _ in 0..64 {
            if done() {
                return true;
            }
            std::hint::spin_loop();
        }
        if start.get_or_insert_with(Instant::now).elapsed() >= limit {
            return false;
        }
    }
}

/// Spins for as long as a worker that is awake and has a core could take to claim a task.
pub fn spin_briefly(done: impl Fn() -> bool) -> bool {
    spin(Duration::from_micros(5), done)
}

/// Waits for another thread's last task. If that takes long, the thread may need this core, so this one gives it up.
pub fn wait_until(done: impl Fn() -> bool) {
    let mut start = None;
    while !spin(Duration::from_micros(20), &done) {
        if start.get_or_insert_with(Instant::now).elapsed() < Duration::from_millis(2) {
            std::thread::yield_now();
        } else {
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}
