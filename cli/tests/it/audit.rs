//! The audit, on the real variants and on small libraries with one planted fault each.

use crate::fixture::{Outcome, Sandbox, variants, zip};
use std::fs;

pub const AVX: &str = "vaddps %ymm0, %ymm0, %ymm0";
pub const AVX2: &str = "vpaddd %ymm0, %ymm0, %ymm0";
const AVX512: &str = "vpaddd %zmm0, %zmm0, %zmm0";
pub const BACKEND: &str = "int ggml_backend_score(void) { return 1; } void ggml_backend_init(void) {}";

pub fn function(declaration: &str, instruction: &str) -> String {
    format!("__attribute__((noinline, used)) {declaration}(void) {{ __asm__ volatile(\"{instruction}\"); }}\n")
}

/// A library shaped like ours, with `kernel` in its tier's entry point.
pub fn ours(kernel: &str, more: &str) -> String {
    format!("{} void ggml_fat_api(void) {{}} {BACKEND} {more}", function("static void tier_entry", kernel))
}

/// A folder `p` that passes.
fn sound() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.cc("p/libggml-cpu-x64.so", &ours("nop", ""), "");
    sandbox
}

/// Asserts that every finding has this severity and check, and that one has these words.
#[track_caller]
pub fn finds(sandbox: &Sandbox, severity: &str, check: &str, words: &str) {
    let outcome = sandbox.run("audit p --json").says(words);
    for finding in outcome.json()["findings"].as_array().unwrap() {
        assert_eq!((&finding["severity"], &finding["check"]), (&severity.into(), &check.into()), "{finding}");
    }
    assert_eq!(outcome.code, Some(i32::from(severity == "error")));
    sandbox.run("audit p --strict").fails("FAILED");
}

#[track_caller]
pub fn is_clean(sandbox: &Sandbox, flags: &str) {
    sandbox.run(&format!("audit p --strict {flags}")).succeeds();
}

#[test]
fn only_the_standard_librarys_guarded_routines_may_exceed_the_tier() {
    let sandbox = Sandbox::new();
    let with = |symbol: &str| ours("nop", &function(&format!("static void {symbol}"), AVX2));
    sandbox.cc(
        "p/libggml-cpu-x64.so",
        &with("_RNvMNtNtNtNtC6memchr4arch6x86_644avx210packedpairNtB2_6Finder4find"),
        "",
    );
    is_clean(&sandbox, "");
    sandbox.cc(
        "p/libggml-cpu-x64.so",
        &with("_RNvMNtNtNtNtC6memchr4arch6x86_644sse210packedpairNtB2_6Finder4find"),
        "",
    );
    finds(&sandbox, "error", "beyond-tier", "<memchr::arch::x86_64::sse2::packedpair::Finder>::find");
}

#[test]
fn the_real_variants_pass_strictly() {
    let report = Outcome::of(Sandbox::new().command("audit --strict --json").arg(variants())).succeeds().json();
    assert_eq!(report["tiers"].as_array().unwrap().len(), ggml_fat_tiers::OURS.len());
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn a_real_variant_fails_under_a_lower_tiers_name() {
    for (real, name) in [("haswell", "x64"), ("skylakex", "alderlake"), ("alderlake", "zen4"), ("zen4", "icelake")] {
        let sandbox = sound();
        let file = |tier| format!("libggml-cpu-{tier}.so");
        fs::copy(variants().join(file(real)), sandbox.path("p").join(file(name))).unwrap();
        sandbox.run("audit p").fails(&format!("has instructions beyond {name}")).says("tier_entry");
    }
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn an_instruction_beyond_the_tier() {
    let sandbox = sound();
    sandbox.cc("p/libggml-cpu-haswell.so", &ours(AVX2, ""), "");
    is_clean(&sandbox, "");
    sandbox.cc("p/libggml-cpu-alderlake.so", &format!("{BACKEND} {}", function("void wide", AVX512)), "");
    finds(&sandbox, "error", "beyond-tier", "in wide");
    // The same mnemonic is AVX-VNNI in one encoding and AVX-512 in the other.
    sandbox.cc("p/libggml-cpu-alderlake.so", &ours("{vex} vpdpbusd %ymm0, %ymm0, %ymm0", ""), "");
    is_clean(&sandbox, "");
    sandbox.cc(
        "p/libggml-cpu-alderlake.so",
        &ours(&format!("{{vex}} vpdpbusd %ymm0, %ymm0, %ymm0; {{evex}} {AVX2}"), ""),
        "",
    );
    finds(&sandbox, "error", "beyond-tier", "avx512");

    let sandbox = Sandbox::new();
    sandbox.cc("p/libggml-cpu-x64.so", &format!("{BACKEND} {}", function("static void hidden", AVX2)), "-s");
    finds(&sandbox, "error", "beyond-tier", "vpaddd (avx2) at 0x");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn tier_code_where_every_cpu_runs_it() {
    let init = "void ggml_backend_init(void) {}";
    let calls_helper = "int ggml_backend_score(void) { helper(); return 1; }";
    for (source, flags) in [
        (format!("{init} {}", function("void ggml_backend_score", AVX)), ""),
        (format!("{init} {} {calls_helper}", function("static void helper", AVX)), "-s"),
        (format!("{init} {} {calls_helper}", function("void helper", AVX)), ""),
        (format!("{init} {} {calls_helper}", function("void helper", AVX)), "-fno-plt"),
        (format!("{BACKEND} {}", function("__attribute__((constructor)) static void start", AVX)), "-s"),
        (ours(AVX2, &function("static void outside", AVX)), ""),
    ] {
        let sandbox = sound();
        sandbox.cc("p/libggml-cpu-haswell.so", &source, flags);
        finds(&sandbox, "error", "baseline", "vaddps (avx)");
    }
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn a_tier_that_is_slow() {
    let sandbox = sound();
    sandbox.cc("p/libggml-cpu-haswell.so", &ours(AVX, ""), "");
    finds(&sandbox, "warning", "own-instructions", "uses none of fma, avx2, bmi2");
    let intrinsic = function("static void add", AVX2);
    let more = format!(
        "static void add(void) __asm__(\"_ZN4core9core_arch3x864avx216_mm256_add_epi32E\"); {intrinsic}
         __attribute__((used)) static void closure(void) {{ add(); }}"
    );
    sandbox.cc("p/libggml-cpu-haswell.so", &ours(AVX2, &more), "");
    finds(&sandbox, "warning", "lost-features", "closure calls _mm256_add_epi32");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn wrong_exports_damage_and_no_baseline() {
    let sandbox = sound();
    sandbox.cc("p/libggml-cpu-x64.so", &ours("nop", "void leaked(void) {}"), "");
    finds(&sandbox, "warning", "exports", "also exports leaked");
    sandbox.cc("p/libggml-cpu-x64.so", "void ggml_backend_init(void) {}", "");
    finds(&sandbox, "error", "exports", "does not export ggml_backend_score");

    let sandbox = sound();
    let whole = fs::read(sandbox.cc("p/libggml-cpu-haswell.so", BACKEND, "")).unwrap();
    for broken in [&whole[..whole.len() / 2], b"libggml-cpu-haswell.so.0"] {
        sandbox.write("p/libggml-cpu-haswell.so", broken);
        finds(&sandbox, "error", "damaged", "haswell");
    }
    sandbox.write("p/libggml-cpu-haswell.so", whole);
    fs::remove_file(sandbox.path("p/libggml-cpu-x64.so")).unwrap();
    finds(&sandbox, "error", "baseline-tier", "libggml-cpu-x64.so");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn a_needed_library_that_is_absent_or_out_of_reach() {
    let (sandbox, main) = (sound(), "int main(void) { return 0; }");
    sandbox.cc("libgomp.so.1", "", "-Wl,-soname,libgomp.so.1");
    sandbox.cc("p/libggml-hip.so", BACKEND, "libgomp.so.1");
    finds(&sandbox, "warning", "needed", "only this backend");
    fs::remove_file(sandbox.path("p/libggml-hip.so")).unwrap();

    sandbox.cc("p/tool", main, "libgomp.so.1");
    finds(&sandbox, "error", "needed", "needs libgomp.so.1, which is not in the package");
    is_clean(&sandbox, "--system-library libgomp.*");
    sandbox.cc("p/lib/libgomp.so.1", "", "");
    finds(&sandbox, "error", "run-path", "no $ORIGIN run path leads to lib/libgomp.so.1");
    sandbox.cc("p/tool", main, "libgomp.so.1 -Wl,-rpath,$ORIGIN/lib");
    is_clean(&sandbox, "");

    sandbox.cc("p/libggml-cpu-x64.so", &ours("nop", ""), "libgomp.so.1 -Wl,-rpath,$ORIGIN/lib");
    finds(&sandbox, "error", "needed", "only glibc and libgcc_s");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn a_run_path_that_leads_elsewhere() {
    for (path, words) in
        [("$ORIGIN:", "an empty entry"), ("/home/runner/build", "built it"), ("lib", "working directory")]
    {
        let sandbox = sound();
        sandbox.cc("p/libapp.so", "", &format!("-Wl,-rpath,{path}"));
        finds(&sandbox, "warning", "run-path", words);
    }
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn the_glibc_floor() {
    let sandbox = sound();
    sandbox.cc("p/libapp.so", "#include <sys/random.h>\nlong f(char *p) { return getrandom(p, 1, 0); }", "");
    sandbox.run("audit p --glibc 2.28").succeeds().says("glibc: 2.25");
    sandbox.run("audit p --glibc 2.17").fails("libapp.so: needs glibc 2.25, but must run on 2.17");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn an_app_built_for_its_own_machine() {
    let (sandbox, scale) = (sound(), "float scale(float a, float b) { return a * b; }");
    sandbox.cc("p/libapp.so", scale, "-march=haswell");
    finds(&sandbox, "error", "native-build", "in scale");
    is_clean(&sandbox, "--self-dispatching libapp.so");
    sandbox.cc("p/libapp.so", &format!("__attribute__((target_clones(\"avx2\", \"default\"))) {scale}"), "");
    is_clean(&sandbox, "");
    // Asking the CPU somewhere does not excuse the rest.
    let main = "volatile float x; int main(void) { return x * x + __builtin_cpu_supports(\"avx2\"); }";
    sandbox.cc("p/tool", main, "-march=haswell");
    finds(&sandbox, "error", "native-build", "in main");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn a_zip_with_links_and_inputs_that_are_no_package() {
    let sandbox = sound();
    let library = fs::read(sandbox.path("p/libggml-cpu-x64.so")).unwrap();
    sandbox.write("a.zip", zip(&[("libggml-cpu-x64.so", &library), ("a.so.1", b"1"), ("a.so", b"-> a.so.1")]));
    sandbox.run("audit a.zip").succeeds().says("a.so: is a link");
    sandbox.run("audit absent").fails("`absent`: ");
    sandbox.write("empty/README", "");
    sandbox.run("audit empty").fails("empty holds no program or library");
    sandbox.run("audit source.c").fails("not a zip");
}
