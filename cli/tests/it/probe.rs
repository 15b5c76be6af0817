//! `probe` and `build`, and through them the loader's search and its variables.

use crate::fixture::{Outcome, PROGRAM, Sandbox, names, variants};
use ggml_fat_needs::needs;
use serde_json::Value;
use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

fn put(sandbox: &Sandbox, folder: &str, tiers: &[&str]) {
    for name in tiers.iter().map(|tier| format!("libggml-cpu-{tier}.so")) {
        sandbox.write(&format!("{folder}/{name}"), fs::read(variants().join(&name)).unwrap());
    }
}

fn report(command: &mut Command) -> Value {
    serde_json::from_str(&Outcome::of(command).succeeds().stdout).unwrap()
}

/// A sandbox with the program in `app/bin`, and a link to it in `links`.
fn installed() -> Sandbox {
    let sandbox = Sandbox::new();
    for folder in ["app/bin", "links"] {
        fs::create_dir_all(sandbox.path(folder)).unwrap();
    }
    fs::hard_link(PROGRAM, sandbox.path("app/bin/ggml-fat")).unwrap();
    symlink("../app/bin/ggml-fat", sandbox.path("links/ggml-fat")).unwrap();
    sandbox
}

#[test]
fn the_search_goes_from_the_variable_to_the_real_program_to_lib() {
    let sandbox = installed();
    let found = |variable: &str| {
        let mut probe = sandbox.program(sandbox.path("links/ggml-fat"), "probe --json");
        report(probe.env("GGML_FAT_PATH", variable))
    };
    for (folder, variable) in [("app/lib", ""), ("app/bin", ""), ("named", "absent:named")] {
        put(&sandbox, folder, &["x64"]);
        let report = found(variable);
        assert!(report["path"].as_str().unwrap().ends_with(&format!("{folder}/libggml-cpu-x64.so")), "{report}");
    }
    assert!(found("absent")["warnings"][0].as_str().unwrap().starts_with("GGML_FAT_PATH names absent, which cannot"));
}

#[test]
fn the_working_directory_is_never_searched() {
    let sandbox = installed();
    put(&sandbox, ".", &["x64"]);
    let mut probe = sandbox.program(sandbox.path("app/bin/ggml-fat"), "probe");
    Outcome::of(probe.env("GGML_FAT_PATH", ":")).fails("no usable CPU variant was found");
    sandbox.run("probe .").succeeds().says("selected: x64");
}

#[test]
fn the_variables_are_obeyed_or_refused() {
    let sandbox = Sandbox::new();
    put(&sandbox, "v", &["x64", "sse42"]);
    let with = |name, value| Outcome::of(sandbox.command("probe v").env(name, value));
    with("GGML_CPU_VARIANT", "").succeeds().says("selected: sse42");
    for (name, value) in [("GGML_CPU_VARIANT", "x64"), ("GGML_CPU_MAX", "X64"), ("GGML_CPU_DISABLE", "avx,ssse3")] {
        with(name, value).succeeds().says("selected: x64").says(name);
        with(name, "hasswell").fails("\"hasswell\", which is unknown; the tiers are x64, sse42");
    }
}

#[test]
fn it_answers_for_another_cpu() {
    let sandbox = Sandbox::new();
    let report = report(sandbox.command("probe --json --cpu cascadelake").arg(variants()));
    assert_eq!(report["selected"], "cascadelake");
    assert_eq!(report["variants"][1]["reason"], "needs avx512vbmi, which this CPU lacks");
    assert_eq!(sandbox.run("probe --cpu pentium9").says("znver4").code, Some(2));
}

#[test]
fn every_runnable_tier_is_timed() {
    let sandbox = Sandbox::new();
    put(&sandbox, "v", &["x64", "sse42"]);
    let report = report(&mut sandbox.command("probe v --json --bench"));
    let rows = report["bench"].as_array().unwrap();
    assert_eq!(rows.iter().map(|row| &row["tier"]).collect::<Vec<_>>(), ["sse42", "x64"]);
    assert!(rows.iter().all(|row| row["many_columns_gflops"].as_f64() > Some(0.0)));
}

#[needs("qemu-x86_64")]
#[test]
fn old_and_masked_cpus_get_a_tier_that_passes_its_trial() {
    let sandbox = Sandbox::new();
    put(&sandbox, "v", &["x64", "sandybridge", "haswell"]);
    for (cpu, tier, reason) in [
        ("qemu64,-sse3", "x64", "needs sse3, which this CPU lacks"),
        ("Haswell,-xsave", "x64", "needs avx, which the operating system has not enabled"),
        ("SandyBridge", "sandybridge", "needs f16c, which this CPU lacks"),
        ("Haswell,-bmi2", "sandybridge", "needs bmi2, which this CPU lacks"),
        ("Haswell", "haswell", "ranks below haswell"),
    ] {
        let mut qemu = sandbox.program("qemu-x86_64", &format!("-cpu {cpu}"));
        let outcome = Outcome::of(qemu.args([PROGRAM, "probe", "--trial", "v"]));
        outcome.succeeds().says(&format!("selected: {tier}\n")).says(reason);
    }
}

#[test]
fn build_stages_the_named_tiers_and_points_out_strays() {
    let sandbox = Sandbox::new();
    sandbox.write("out/libggml-cpu-piledriver.so", "upstream's");
    let mut build = sandbox.command("build --out out --tiers haswell,x64");
    Outcome::of(build.env("GGML_FAT_PREBUILT", variants())).succeeds().says("piledriver.so is not from this build");
    let mut staged = names(&sandbox.path("out"));
    staged.retain(|name| *name != ggml_fat_builder::stand_in_name());
    assert_eq!(staged, ["haswell", "piledriver", "x64"].map(|t| format!("libggml-cpu-{t}.so")));
    assert_eq!(sandbox.run("build --out out --tiers piledriver").says("the tiers are").code, Some(2));
}
