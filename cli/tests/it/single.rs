//! The library of every tier: in a ggml project's build, in a package, and in the programs that we ship.
//!
//! The project is `small-ggml`. `cargo xtask suite examples` builds real ones.

use crate::fixture::{MANIFEST, Outcome, Sandbox, names, variants};
use ggml_fat_builder::{Builder, Target, Tier, stand_in_name};
use ggml_fat_needs::needs;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// The lowest variant, and every other library.
fn ready() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| {
        let (folder, builder) = (Path::new(env!("CARGO_TARGET_TMPDIR")).join("ready"), Builder::new().quiet(true));
        builder.stage_stand_in(&folder).unwrap();
        builder.stage_linkable(&folder).unwrap();
        builder.tiers(&[Tier::baseline(Target::HOST.arch)]).prebuilt(variants()).stage(&folder).unwrap();
        folder
    })
}

fn run(sandbox: &Sandbox, args: &str) -> Outcome {
    Outcome::of(sandbox.command(args).env("GGML_FAT_PREBUILT", ready()))
}

fn tool(sandbox: &Sandbox, program: &str, args: &str) -> Outcome {
    Outcome::of(&mut sandbox.program(program, args))
}

/// A sandbox with the project in `source`, and our file for it.
fn project() -> (Sandbox, String) {
    let (sandbox, source) = (Sandbox::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/small-ggml"));
    Outcome::of(sandbox.program("cp", "-R").args([source, "source"])).succeeds();
    let include = run(&sandbox, "cmake --out fat").path();
    let needs = tool(&sandbox, "nm", "--undefined-only fat/lib/libggml-cpu.a").succeeds().stdout;
    let needs = needs.lines().filter_map(|line| line.trim().strip_prefix("U ggml_"));
    let bodies: Vec<_> = needs.map(|name| format!("void ggml_{name}(void) {{}}\n")).collect();
    sandbox.write("source/ggml/base.c", bodies.concat());
    (sandbox, format!("-DCMAKE_PROJECT_INCLUDE={}", include.display()))
}

fn configure(sandbox: &Sandbox, flag: &str, flags: &str) -> Outcome {
    let mut command = sandbox.program("cmake", &format!("-S source -B build {flags}"));
    Outcome::of(command.args((!flag.is_empty()).then_some(flag)))
}

fn build(sandbox: &Sandbox, flag: &str, flags: &str) {
    configure(sandbox, flag, flags).succeeds();
    tool(sandbox, "cmake", "--build build").succeeds();
}

#[track_caller]
fn computes(sandbox: &Sandbox, app: &Path) {
    let with = |name, value| Outcome::of(sandbox.program(app, "").env(name, value));
    with("GGML_CPU_MAX", "x64").succeeds().says("x64 converts 2.5");
    assert!(!with("GGML_CPU_MAX", "").succeeds().says(" converts 2.5").stdout.starts_with("x64"));
    with("GGML_CPU_VARIANT", "hasswell").fails("names \"hasswell\", which is unknown");
}

/// Packs the build folder, removes it, and gives the installed package.
fn packed(sandbox: &Sandbox) -> PathBuf {
    sandbox.write("fat.toml", "skip-ggml-check = true");
    let archive = run(sandbox, "pack --from build --strict --level 1").says("Packed x64, ").path();
    assert_eq!(names(&sandbox.path("dist")), ["", ".sha256"].map(|end| format!("small-app-2.5-linux-x86_64.zip{end}")));
    fs::remove_dir_all(sandbox.path("build")).unwrap();
    Outcome::of(sandbox.command("install").arg(archive)).path()
}

#[needs("cmake", "make")]
#[test]
fn one_flag_serves_static_and_shared_builds_through_their_installation() {
    for shared in ["OFF", "ON"] {
        let (sandbox, flag) = project();
        build(&sandbox, &flag, &format!("-DBUILD_SHARED_LIBS={shared} -DGGML_NATIVE=ON -DCMAKE_INSTALL_LIBDIR=lib"));
        tool(&sandbox, "cmake", "--install build --prefix prefix --strip").succeeds();
        fs::remove_dir_all(sandbox.path("fat")).unwrap();
        let package = packed(&sandbox);
        computes(&sandbox, &sandbox.path("prefix/bin/app"));
        computes(&sandbox, &package.join("bin/app"));
        sandbox.run("audit prefix").succeeds().says("tiers: x64, ");
    }
}

#[needs("cmake", "make")]
#[test]
fn a_build_that_loads_its_backends_gets_a_module() {
    let (sandbox, flag) = project();
    configure(&sandbox, &flag, "-DBUILD_SHARED_LIBS=ON -DGGML_BACKEND_DL=ON").succeeds();
    tool(&sandbox, "cmake", "--build build --target ggml-cpu").succeeds();
    sandbox.run("check --no-speed build/libraries/libggml-cpu.so").succeeds();
}

#[needs("cmake", "make")]
#[test]
fn a_ggml_that_we_cannot_serve_stops_the_configuration() {
    let (sandbox, flag) = project();
    let refuses = |flags, words| {
        let outcome = configure(&sandbox, &flag, flags).fails("ggml-fat cannot serve this build");
        assert!(outcome.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(words), "{outcome:?}");
    };
    refuses("-DVERSION=0;9;3", "its ggml is 0.9.3");
    refuses("-DVERSION=99;0;0", "its ggml is 99.0.0");
    sandbox.write("source/ggml/include/ggml.h", "#define GGML_MAX_DIMS 4\n#define GGML_MAX_SRC 100\n");
    refuses("-UVERSION", "GGML_MAX_SRC 10");
    sandbox.write("source/CMakeLists.txt", "cmake_minimum_required(VERSION 3.14)\nproject(other C)");
    refuses("", "it builds no ggml");
}

#[needs("cmake", "make")]
#[test]
fn an_ordinary_linked_build_is_packed_with_every_tier() {
    let (sandbox, _) = project();
    build(&sandbox, "", "-DBUILD_SHARED_LIBS=ON");
    Outcome::of(&mut sandbox.program(sandbox.path("build/bin/app"), "")).says("upstream converts");
    let package = packed(&sandbox);
    assert_eq!(names(&package), ["bin", MANIFEST, "libraries", "licences"]);
    computes(&sandbox, &package.join("bin/app"));
}

#[needs("cmake", "make")]
#[test]
fn an_ordinary_static_build_is_refused_with_the_file_and_the_flag() {
    let (sandbox, _) = project();
    build(&sandbox, "", "");
    let advice = "-DCMAKE_PROJECT_INCLUDE=$(ggml-fat cmake)";
    run(&sandbox, "pack --from build").fails("bin/app has ggml's own CPU backend in it").says(advice);
    sandbox.run("audit build/bin").fails("app: has ggml's own CPU backend in it").says(advice);
}

#[test]
fn the_audit_holds_each_tier_of_the_library_to_its_own_instructions() {
    let sandbox = Sandbox::new();
    let audit = |tier: &str| {
        let name = format!("_ZN5table{}{tier}10tier_entry17h0123456789abcdefE", tier.len());
        let source = format!(
            "const char *mark = \"ggml-fat kernels of X64;\"; void ggml_fat_api(void) {{}} void ggml_backend_cpu_reg(void) {{}}
             __attribute__((target(\"avx\"))) float {name}(float x) {{ return x * x; }}"
        );
        sandbox.cc("app/libggml-cpu.so", &source, "");
        sandbox.run("audit --strict app")
    };
    audit("SandyBridge").succeeds();
    audit("Sse42").fails("has instructions beyond sse42");
}

#[test]
fn the_lone_program_has_every_library_of_its_package() {
    let sandbox = Sandbox::new();
    let packed = run(&sandbox, "pack --tiers x64 --level 1 --strict --json").succeeds().json();
    fs::rename(sandbox.path(packed["program"].as_str().unwrap()), sandbox.path("lone")).unwrap();
    let lone = |args| Outcome::of(sandbox.program(sandbox.path("lone"), args).env("HOME", sandbox.path("home")));
    lone("build --sdk --tiers x64 --out sdk").succeeds();
    let same = |name: &str, copy: &Path| fs::read(ready().join(name)).unwrap() == fs::read(copy.join(name)).unwrap();
    assert!(same(&stand_in_name(), &sandbox.path("sdk/lib")));
    assert!(same("libggml-cpu.a", &lone("cmake").path().with_file_name("../..")));
    sandbox.run("check --no-speed sdk/lib/libggml-cpu.so").succeeds();
}
