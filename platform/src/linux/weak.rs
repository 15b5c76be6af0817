//! Referring to a function that the program may not have.

/// The address of the function whose name is given, if the linker found one. Linking succeeds either way.
#[macro_export]
macro_rules! if_linked {
    ($name:expr) => {{
        let address: *mut ::std::ffi::c_void;
        // SAFETY: it reads a slot that the linker fills, with 0 for a weak symbol that nothing defines.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            ::std::arch::asm!(
                concat!(".weak ", $name),
                concat!("mov {}, qword ptr [rip + ", $name, "@GOTPCREL]"),
                out(reg) address,
                options(nostack, readonly),
            );
            #[cfg(target_arch = "aarch64")]
            ::std::arch::asm!(
                concat!(".weak ", $name),
                concat!("adrp {0}, :got:", $name),
                concat!("ldr {0}, [{0}, :got_lo12:", $name, "]"),
                out(reg) address,
                options(nostack, readonly),
            );
        }
        ::std::ptr::NonNull::new(address)
    }};
}
