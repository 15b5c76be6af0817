//! The thread's floating-point mode, which is the register MXCSR.

use std::arch::asm;

/// Round to nearest, keep subnormals, trap on nothing.
pub const DEFAULT: u32 = 0x1f80;

/// Returns the mode that was set before.
pub fn replace(new: u32) -> u32 {
    let mut old = 0_u32;
    // SAFETY: both pointers are valid, and `new` is the default or what the register held before.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut old, in(reg) &raw const new, options(nostack)) };
    old
}
