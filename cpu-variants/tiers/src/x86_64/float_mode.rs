//! The thread's floating-point mode, which is the register MXCSR.

use std::arch::asm;

/// Round to nearest, keep subnormals, trap on nothing.
const DEFAULT: u32 = 0x1f80;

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

fn replace(new: u32) -> u32 {
    let mut old = 0_u32;
    // SAFETY: both pointers are valid, and `new` is the default or what the register held before.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack)) };
    old
}
