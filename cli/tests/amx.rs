//! AMX, which the system may refuse after a variant has been chosen. Only some CPUs can run this, so it has a harness
//! that can skip it.

use ggml_fat_support::Run;
use ggml_fat_support::files::Scratch;
use ggml_fat_support::harness::{self, Test};
use std::process::{Command, ExitCode};

const SMALL_SIGNAL_STACK: &str = "
    #include <signal.h>
    static char room[8192];
    __attribute__((constructor)) static void set(void) { sigaltstack(&(stack_t){room, 0, sizeof room}, 0); }";

fn main() -> ExitCode {
    #[cfg(target_arch = "x86_64")]
    let has_amx = ggml_fat_tiers::Amx::detect().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    let has_amx = false;
    let test = Test::new("a_refusal_costs_one_line_and_no_result", a_refusal_costs_one_line_and_no_result);
    harness::run([test.skip_unless(has_amx, "this machine has no AMX")])
}

fn a_refusal_costs_one_line_and_no_result() -> anyhow::Result<()> {
    let (scratch, variants) = (Scratch::new()?, ggml_fat_builder::fresh()?);
    let (source, small) = (scratch.join("small.c"), scratch.join("small.so"));
    fs_err::write(&source, SMALL_SIGNAL_STACK)?;
    let mut compile = Command::new("cc");
    compile.args(["-shared", "-fPIC"]).arg(source).arg("-o").arg(&small);
    compile.passes()?;
    for (preload, disabled, lines) in [("".as_ref(), "", 0), (small.as_path(), "", 1), (small.as_path(), "amx", 0)] {
        let mut check = Command::new(env!("CARGO_BIN_EXE_ggml-fat"));
        check.args(["check", "--expect", "zen4", "--no-speed"]).arg(&variants);
        check.env("LD_PRELOAD", preload).env("GGML_CPU_DISABLE", disabled);
        check.env_remove("GGML_CPU_VARIANT").env_remove("GGML_CPU_MAX");
        assert_eq!(check.passes()?.stderr.matches("AMX cannot be used").count(), lines);
    }
    Ok(())
}
