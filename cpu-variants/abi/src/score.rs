//! `ggml_backend_score`. A host never tries the runner-up, so every refusal happens here.
//!
//! The library may be closed straight afterwards: nothing here starts a thread or registers a destructor.

use crate::os;
use ggml_fat_tiers::{Cpu, Overrides, Tier};
use std::ffi::c_int;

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
    tier.score() as c_int
}
