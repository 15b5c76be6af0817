//! The emulated CPUs.

use anyhow::Result;
use ggml_fat_support::{cached, debian};
use std::path::PathBuf;

/// A program that imitates a CPU.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Emulator {
    /// QEMU runs one program, and quickly, but has neither AVX-512 nor AVX-VNNI.
    Qemu,
    /// Bochs has both, and boots a whole machine.
    Bochs,
}

/// An emulated CPU, which has a lane of its own.
pub struct Cpu {
    /// The name of its lane.
    pub lane: &'static str,
    /// The tier that must load on it.
    pub tier: &'static str,
    /// What imitates it.
    pub emulator: Emulator,
    /// The emulator's name for a CPU, then the features that are taken from it.
    pub model: &'static str,
}

const fn qemu(lane: &'static str, tier: &'static str, model: &'static str) -> Cpu {
    Cpu { lane, tier, emulator: Emulator::Qemu, model }
}

const fn bochs(lane: &'static str, tier: &'static str, model: &'static str) -> Cpu {
    Cpu { lane, tier, emulator: Emulator::Bochs, model }
}

/// Every one. A release needs one that passed for each tier.
pub const EMULATED: &[Cpu] = &[
    qemu("qemu-baseline", "x64", "qemu64,-sse3"),
    qemu("qemu-nehalem", "sse42", "Nehalem"),
    qemu("qemu-no-xsave", "sse42", "Haswell,-xsave"),
    qemu("qemu-sandybridge", "sandybridge", "SandyBridge"),
    qemu("qemu-no-bmi2", "ivybridge", "Haswell,-bmi2"),
    qemu("qemu-no-fma", "ivybridge", "Haswell,-fma"),
    qemu("qemu-haswell", "haswell", "Haswell"),
    bochs("bochs-alderlake", "alderlake", "arrow_lake,-avx_ifma,-avx_vnni_int8,-avx_vnni_int16,-avx_ne_convert"),
    bochs("bochs-skylakex", "skylakex", "corei7_skylake_x"),
    bochs(
        "bochs-cascadelake",
        "cascadelake",
        "corei7_icelake_u,-avx512vbmi,-avx512vbmi2,-avx512bitalg,-avx512vpopcnt,-avx512ifma52,-gfni,-vaes_vpclmulqdq",
    ),
    bochs("bochs-icelake", "icelake", "corei7_icelake_u"),
    bochs("bochs-zen4", "zen4", "sapphire_rapids,-amx,-amx_int8,-amx_bf16,-avx512fp16,-avx_vnni"),
];

/// The folder that `ci/bochs` needs, with Debian's Bochs, a kernel and busybox in it.
pub fn fetch_bochs() -> Result<PathBuf> {
    debian::need(&["xorriso"])?;
    // Trixie's kernel does not boot in Bochs.
    let guest = ["busybox-static", "isolinux", "syslinux-common", "linux-image-cloud-amd64/bookworm"];
    let packages = [["bochs", "bochs-term", "bochsbios", "vgabios"], guest].concat();
    cached("bochs", |tree| debian::unpack(&["trixie", "bookworm"], "amd64", &packages, tree))
}
