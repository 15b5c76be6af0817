//! Auditing and packing for aarch64 from any machine, on small libraries with one planted fault each.

use crate::audit::{BACKEND, finds, function, is_clean, ours};
use crate::fixture::{Outcome, Sandbox, zip};
use ggml_fat_needs::needs;
use std::fs;

const COMPILER: &str = "aarch64-linux-gnu-gcc";
const LOWEST: &str = "p/libggml-cpu-armv8.0_1.so";
const SDOT: &str = ".inst 0x4e829420";
const SMMLA: &str = ".inst 0x4e82a420";
const PTRUE: &str = ".inst 0x2598e3e0";
const ATOMIC: &str = "int count; int main(void) { return __atomic_add_fetch(&count, 1, __ATOMIC_SEQ_CST); }";

fn compile(sandbox: &Sandbox, name: &str, source: &str, flags: &str) {
    let kind = if name.contains(".so") { "-shared -fPIC" } else { "" };
    let mut command = sandbox.program(COMPILER, &format!("-O1 source.c -o {name} {kind} {flags}"));
    sandbox.write("source.c", source);
    sandbox.write(name, "");
    Outcome::of(&mut command).succeeds();
}

/// A folder `p` that passes.
fn sound() -> Sandbox {
    let sandbox = Sandbox::new();
    compile(&sandbox, LOWEST, &ours("nop", ""), "");
    is_clean(&sandbox, "");
    sandbox
}

#[needs("aarch64-linux-gnu-gcc")]
#[test]
fn instructions_above_the_tier_or_where_every_cpu_runs_them() {
    let sandbox = sound();
    let plant = |source: &str, flags| compile(&sandbox, "p/libggml-cpu-armv8.2_2.so", source, flags);
    plant(&ours(SDOT, ""), "");
    is_clean(&sandbox, "");
    plant(&ours(&format!("{SDOT}; {SMMLA}"), ""), "");
    finds(&sandbox, "error", "beyond-tier", "4e82a420 (i8mm) at 0x");
    plant(&ours(SDOT, &function("static void outside", SDOT)), "");
    finds(&sandbox, "error", "baseline", "in outside");
    plant(&ours("nop", ""), "");
    finds(&sandbox, "warning", "own-instructions", "dotprod");
    // The score reaches it through a stub of the linker's.
    let score = "int ggml_backend_score(void) { helper(); return 1; } void ggml_backend_init(void) {}";
    plant(&(function("void helper", SDOT) + score), "-s");
    finds(&sandbox, "error", "baseline", "opening, scoring or closing");
}

#[needs("aarch64-linux-gnu-gcc")]
#[test]
fn only_upstreams_matrix_tier_may_use_sve() {
    let sandbox = sound();
    let plant = |source: &str| compile(&sandbox, "p/libggml-cpu-armv8.6_1.so", source, "");
    plant(&format!("{BACKEND} {}", function("static void kernel", PTRUE)));
    is_clean(&sandbox, "");
    plant(&ours(&format!("{SMMLA}; {PTRUE}"), ""));
    finds(&sandbox, "error", "beyond-tier", "(sve)");
}

#[needs("aarch64-linux-gnu-gcc")]
#[test]
fn native_builds_small_pages_and_a_missing_lowest_tier() {
    let sandbox = sound();
    compile(&sandbox, "p/app", ATOMIC, "-s");
    is_clean(&sandbox, "");
    compile(&sandbox, "p/app", ATOMIC, "-s -mcpu=neoverse-n1");
    finds(&sandbox, "error", "native-build", "(lse)");
    compile(&sandbox, "p/app", ATOMIC, "-Wl,-z,max-page-size=4096");
    finds(&sandbox, "error", "page-size", "pages of up to 4096 bytes");
    fs::remove_file(sandbox.path("p/app")).unwrap();
    compile(&sandbox, "p/libggml-cpu-armv8.2_2.so", &ours(SDOT, ""), "");
    fs::remove_file(sandbox.path(LOWEST)).unwrap();
    finds(&sandbox, "error", "baseline-tier", "libggml-cpu-armv8.0_1.so");
}

#[needs("aarch64-linux-gnu-gcc")]
#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "it packs for another machine")]
fn its_package_has_its_name_and_is_refused_here() {
    let sandbox = sound();
    compile(&sandbox, "p/ggml-fat", ATOMIC, "");
    let pack = |tiers: &str| {
        let mut command = sandbox.command(&format!("pack --target aarch64-unknown-linux-gnu --tiers {tiers}"));
        Outcome::of(command.env("GGML_FAT_PREBUILT", "p"))
    };
    pack("armv8.0_1,haswell").fails("haswell is a tier of x86-64");
    pack("armv8.2_2").fails("must include armv8.0_1");
    let archive = pack("ARMv8.0_1").says("-linux-aarch64.zip").path();
    Outcome::of(sandbox.command("audit --strict").arg(&archive)).succeeds();
    Outcome::of(sandbox.command("install").arg(&archive)).fails("is for linux-aarch64, and this is linux-x86_64");
    sandbox.write("bare.zip", zip(&[(LOWEST, &fs::read(sandbox.path(LOWEST)).unwrap())]));
    sandbox.run("install bare.zip").fails("is for aarch64, and this is linux-x86_64");
}
