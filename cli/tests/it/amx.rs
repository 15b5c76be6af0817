//! AMX, which the system may refuse after a variant has been chosen.

use crate::audit::{function, is_clean, ours};
use crate::fixture::{Outcome, Sandbox, variants};
use ggml_fat_tiers::Amx;
use std::io::Write;

const SMALL_SIGNAL_STACK: &str = "
    #include <signal.h>
    static char room[8192];
    __attribute__((constructor)) static void set(void) { sigaltstack(&(stack_t){room, 0, sizeof room}, 0); }";

#[test]
fn a_refusal_costs_one_line_and_no_result() {
    if Amx::detect().is_none() {
        return writeln!(std::io::stderr(), "skipped: a refusal of AMX, which this machine lacks").unwrap();
    }
    let sandbox = Sandbox::new();
    let preload = sandbox.cc("small.so", SMALL_SIGNAL_STACK, "");
    for (preload, disabled, lines) in [("".as_ref(), "", 0), (preload.as_path(), "", 1), (preload.as_path(), "amx", 0)]
    {
        let mut command = sandbox.command("check --expect zen4 --no-speed");
        command.arg(variants()).env("LD_PRELOAD", preload).env("GGML_CPU_DISABLE", disabled);
        assert_eq!(Outcome::of(&mut command).succeeds().stderr.matches("AMX cannot be used").count(), lines);
    }
}

#[test]
fn the_audit_allows_it_only_behind_zen4s_own_entry_point() {
    let (sandbox, bf16) = (Sandbox::new(), "vdpbf16ps %zmm0, %zmm0, %zmm0");
    let with = |name: &str| ours(bf16, &function(&format!("static void {name}"), "tdpbf16ps %tmm0, %tmm1, %tmm2"));
    sandbox.cc("p/libggml-cpu-x64.so", &ours("nop", ""), "");
    sandbox.cc("p/libggml-cpu-zen4.so", &with("extended_tier_entry"), "");
    is_clean(&sandbox, "");
    sandbox.cc("p/libggml-cpu-zen4.so", &with("another_tier_entry"), "");
    sandbox.run("audit p").fails("beyond zen4: tdpbf16ps");
    sandbox.cc("p/libggml-cpu-icelake.so", &with("extended_tier_entry"), "");
    sandbox.run("audit p").fails("beyond icelake").says("extended_tier_entry");
}
