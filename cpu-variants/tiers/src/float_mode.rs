//! The thread's floating-point mode.

#[cfg(target_arch = "aarch64")]
use crate::aarch64::float_mode::{DEFAULT, replace};
#[cfg(target_arch = "x86_64")]
use crate::x86_64::float_mode::{DEFAULT, replace};

/// Runs `work` in the mode that compiled code assumes, whatever a host left, and then puts the host's mode back.
pub fn with_default_float_mode<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(u32);
    impl Drop for Restore {
        fn drop(&mut self) {
            replace(self.0);
        }
    }
    /// Kept out of line, so that no arithmetic moves across the changes of mode.
    #[inline(never)]
    fn apart<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _restore = Restore(replace(DEFAULT));
    apart(work)
}
