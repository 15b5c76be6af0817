//! Finding a CPU backend inside a file that is no variant, even a stripped one.

use crate::Result;
use fs_err::File;
use ggml_fat_tiers::{Arch, Tier};
use memchr::memmem;
use std::io::Read;
use std::path::Path;

/// Whose CPU code a program or a library has in it.
#[derive(Debug, Default)]
pub struct BuiltIn {
    /// Our tiers.
    pub tiers: Vec<&'static Tier>,
    /// Whether it has upstream's, which asks the CPU nothing before it computes.
    pub upstream: bool,
}

impl BuiltIn {
    /// Each of our tiers leaves a mark with its token's name, and upstream's assertions name their source file.
    pub fn read(path: &Path, arch: Arch) -> Result<Self> {
        const CHUNK: u64 = 4 << 20;
        const OVERLAP: usize = 64;
        let (file, mut bytes, mut found) = (File::open(path)?, Vec::new(), Self::default());
        while (&file).take(CHUNK).read_to_end(&mut bytes)? > 0 {
            let after = |start: &'static [u8]| memmem::find_iter(&bytes, start).map(|at| &bytes[at + start.len()..]);
            // In two parts, or this program would find the name in itself.
            found.upstream |= after(b"ggml-cpu.").any(|rest| rest.starts_with(b"c\0"));
            let tokens = after(b"ggml-fat kernels of ").filter_map(|rest| Some(&rest[..memchr::memchr(b';', rest)?]));
            found.tiers.extend(tokens.filter_map(|token| tier_of_token(str::from_utf8(token).ok()?, arch)));
            bytes.drain(..bytes.len().saturating_sub(OVERLAP));
        }
        found.tiers.sort_by_key(|tier| tier.score());
        found.tiers.dedup();
        Ok(found)
    }
}

/// The tier whose token has this name: `Armv82` is that of `armv8.2_2`.
pub fn tier_of_token(token: &str, arch: Arch) -> Option<&'static Tier> {
    let stem = |tier: &Tier| tier.name.split('_').next().unwrap_or_default().replace('.', "");
    Tier::ours(arch).iter().copied().find(|tier| stem(tier).eq_ignore_ascii_case(token))
}
