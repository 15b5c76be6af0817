//! What the kernel says of an Arm CPU, which a program may not ask itself.

use std::fs;

/// `AT_HWCAP` and `AT_HWCAP2`: a bit for each feature that every core has, and that the kernel has enabled.
pub fn capabilities() -> [u64; 2] {
    // SAFETY: the call has no preconditions.
    [libc::AT_HWCAP, libc::AT_HWCAP2].map(|word| unsafe { libc::getauxval(word) })
}

/// The bytes in the first core's data cache of that level, where the firmware tells.
pub fn cache_size(level: u32) -> Option<usize> {
    (0..8).find_map(|index| {
        let read = |name| fs::read_to_string(format!("/sys/devices/system/cpu/cpu0/cache/index{index}/{name}")).ok();
        (read("level")?.trim().parse() == Ok(level) && read("type")?.trim() != "Instruction").then_some(())?;
        read("size")?.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1 << 10)
    })
}
