//! `ggml_backend_score`. A host never tries the runner-up, so every refusal happens here.
//!
//! The library may be closed straight afterwards: nothing here starts a thread or registers a destructor.

use crate::ggml::Host;
use ggml_fat_platform::{library, say};
use ggml_fat_sys::api::SYMBOL;
use ggml_fat_tiers::{Cpu, Overrides, Tier};
use std::cmp::Reverse;
use std::ffi::c_int;
use std::path::Path;

pub(crate) fn score(tier: &Tier) -> c_int {
    let cpu = Cpu::current();
    let overrides = match Overrides::from_env().and_then(|overrides| overrides.validate(cpu).map(|()| overrides)) {
        Ok(overrides) => overrides,
        Err(error) => {
            say::once(&error.to_string());
            return 0;
        }
    };
    if !cpu.runs(tier) || overrides.excludes(tier).is_some() {
        return 0;
    }
    match Host::asking() {
        Ok(Some(_)) => warn_of_rivals(cpu, &overrides),
        Ok(None) => {}
        Err(refusal) => {
            say::once(&refusal);
            return 0;
        }
    }
    tier.score() as c_int
}

fn warn_of_rivals(cpu: Cpu, overrides: &Overrides) {
    let Some(folder) = library::own_name().and_then(|path| Some(path.parent()?.to_owned())) else { return };
    let rivals = rivals(&folder, cpu, overrides).join(", ");
    if !rivals.is_empty() {
        say::once(&format!("another build's variant outranks ours in {}; remove {rivals}", folder.display()));
    }
}

/// The files in `folder` that would win over ours. Upstream's obey no override, and have tiers that we lack.
fn rivals(folder: &Path, cpu: Cpu, overrides: &Overrides) -> Vec<String> {
    let mut tiers: Vec<&Tier> = Tier::all().filter(|tier| cpu.runs(tier)).collect();
    tiers.sort_by_key(|tier| Reverse(tier.score()));
    let mut rivals = Vec::new();
    for tier in tiers {
        match is_ours(&folder.join(tier.file_name())) {
            Ok(true) if overrides.excludes(tier).is_none() => break,
            Ok(false) => rivals.push(tier.file_name()),
            _ => {}
        }
    }
    rivals
}

fn is_ours(file: &Path) -> std::io::Result<bool> {
    Ok(library::exported_names(file)?.windows(SYMBOL.len()).any(|window| window == SYMBOL))
}

#[cfg(test)]
mod tests {
    use super::*;
    use ggml_fat_tiers::table::HASWELL_TIER;

    #[test]
    #[cfg_attr(windows, ignore = "its files are no DLLs")]
    #[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
    fn only_foreign_files_that_would_win_are_rivals() {
        let folder = tempfile::tempdir().unwrap();
        for (tier, content) in
            [("x64", SYMBOL), ("haswell", SYMBOL), ("piledriver", b"other"), ("cooperlake", b"other")]
        {
            std::fs::write(folder.path().join(Tier::named(tier).unwrap().file_name()), content).unwrap();
        }
        let cpu = Cpu { features: HASWELL_TIER.features, xcr0: 7 };
        assert!(rivals(folder.path(), cpu, &Overrides::default()).is_empty());
        assert_eq!(
            rivals(folder.path(), cpu, &Overrides::parse("x64", "", "").unwrap()),
            ["libggml-cpu-piledriver.so"]
        );
    }
}
