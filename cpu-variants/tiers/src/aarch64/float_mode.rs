//! The thread's floating-point mode, which is the register FPCR.

use std::arch::asm;

/// Round to nearest, keep subnormals and the bits of NaNs, read halves as IEEE's, trap on nothing.
pub const DEFAULT: u32 = 0;

/// Returns the mode that was set before.
pub fn replace(new: u32) -> u32 {
    let old: u64;
    // SAFETY: any program may read the register.
    unsafe { asm!("mrs {}, fpcr", out(reg) old, options(nostack, preserves_flags)) };
    // Writing it stalls many cores. Its upper half is reserved.
    if old as u32 != new {
        // SAFETY: `new` is the default or what the register held before.
        unsafe { asm!("msr fpcr, {}", in(reg) u64::from(new), options(nostack, preserves_flags)) };
    }
    old as u32
}
