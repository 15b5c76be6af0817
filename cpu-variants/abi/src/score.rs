//! `ggml_backend_score`. A host never tries the runner-up, so every refusal happens here.
//!
//! The library may be closed straight afterwards: nothing here starts a thread or registers a destructor.

use crate::ggml::Host;
use crate::os;
use ggml_fat_api::SYMBOL;
use ggml_fat_tiers::{Cpu, Overrides, Tier};
use std::cmp::Reverse;
use std::ffi::c_int;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub(crate) fn score(tier: &Tier) -> c_int {
    let cpu = Cpu::current();
    let overrides = match Overrides::from_env().and_then(|overrides| overrides.validate(cpu).map(|()| overrides)) {
        Ok(overrides) => overrides,
        Err(error) => {
            os::say_once(&error.to_string());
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
            os::say_once(&refusal);
            return 0;
        }
    }
    tier.score() as c_int
}

/// Upstream's variants obey no override and have tiers that we lack, so one that was left beside ours may win.
fn warn_of_rivals(cpu: Cpu, overrides: &Overrides) {
    let Some(path) = os::own_path() else { return };
    let file = |tier: &Tier| path.with_file_name(tier.file_name());
    let mut tiers: Vec<&Tier> = Tier::all().filter(|tier| cpu.runs(tier)).collect();
    tiers.sort_by_key(|tier| Reverse(tier.score()));
    let mut rivals = Vec::new();
    for tier in tiers {
        match is_ours(&file(tier)) {
            Ok(true) if overrides.excludes(tier).is_none() => break,
            Ok(false) => rivals.push(tier.file_name()),
            _ => {}
        }
    }
    if !rivals.is_empty() {
        let folder = path.parent().unwrap_or(&path).display();
        os::say_once(&format!("another project's variant outranks ours in {folder}; remove {}", rivals.join(", ")));
    }
}

/// A library's exported names lie near its start.
fn is_ours(library: &Path) -> std::io::Result<bool> {
    let mut start = Vec::new();
    File::open(library)?.take(32 << 10).read_to_end(&mut start)?;
    Ok(start.windows(SYMBOL.len()).any(|window| window == SYMBOL))
}
