//! The C interface, used from C: through `cc`, pkg-config and CMake. `cargo xtask suite windows` builds the example for Windows.

#![cfg(unix)]
#![allow(clippy::disallowed_methods, clippy::disallowed_types, reason = "a test may be for one system")]

use ggml_fat_builder::{Builder, Target, Tier};
use ggml_fat_needs::needs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/c-app");
const RESULT: &str = if cfg!(target_arch = "aarch64") { "armv8.0_1: 32 64 96\n" } else { "x64: 32 64 96\n" };

/// A scratch folder with the SDK in `sdk`, moved there from where it was staged.
fn project() -> TempDir {
    let root = TempDir::new().unwrap();
    let (ready, lowest) = (root.path().join("ready"), [Tier::baseline(Target::HOST.arch)]);
    Builder::new().tiers(&lowest).prebuilt(ggml_fat_builder::fresh().unwrap()).stage(&ready).unwrap();
    for name in ["libggml_fat.so", "libggml_fat.a"] {
        std::os::unix::fs::symlink(env::current_exe().unwrap().with_file_name(name), ready.join(name)).unwrap();
    }
    Builder::new().quiet(true).stage_stand_in(&ready).unwrap();
    Builder::new().quiet(true).stage_static(&ready).unwrap();
    Builder::new().tiers(&lowest).prebuilt(ready).stage_sdk(root.path().join("staged")).unwrap();
    fs::rename(root.path().join("staged"), root.path().join("sdk")).unwrap();
    root
}

fn run(command: &mut Command) -> String {
    for variable in ["LD_LIBRARY_PATH", "GGML_FAT_PATH", "GGML_CPU_VARIANT", "GGML_CPU_MAX", "GGML_CPU_DISABLE"] {
        command.env_remove(variable);
    }
    let output = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into()
}

fn compile(source: &str, program: PathBuf, flags: &[String]) -> PathBuf {
    const TARGET: &str = Target::HOST.triple;
    let mut build = cc::Build::new();
    build.target(TARGET).host(TARGET).opt_level(0).std("c99").warnings_into_errors(true).cargo_metadata(false);
    fs::create_dir_all(program.parent().unwrap()).unwrap();
    run(build.get_compiler().to_command().args(["-pedantic", source, "-o"]).arg(&program).args(flags));
    program
}

fn shared_flags(root: &Path) -> Vec<String> {
    let sdk = root.join("sdk").display().to_string();
    vec![format!("-I{sdk}/include"), format!("{sdk}/lib/libggml_fat.so"), format!("-Wl,-rpath,{sdk}/lib")]
}

#[test]
fn the_shared_library_finds_the_variants_beside_itself() {
    let root = project();
    let program = compile(&format!("{EXAMPLE}/main.c"), root.path().join("far/away/app"), &shared_flags(root.path()));
    assert_eq!(run(&mut Command::new(program)), RESULT);
}

#[test]
fn the_static_library_finds_the_variants_in_lib() {
    let root = project();
    let sdk = root.path().join("sdk").display().to_string();
    let mut flags = vec![format!("-I{sdk}/include"), format!("{sdk}/lib/libggml_fat.a")];
    flags.extend(["-lpthread", "-ldl", "-lm"].map(String::from));
    let program = compile(&format!("{EXAMPLE}/main.c"), root.path().join("sdk/bin/app"), &flags);
    assert_eq!(run(&mut Command::new(program)), RESULT);
}

#[test]
fn mistakes_are_errors() {
    let root = project();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/it/misuse.c");
    let program = compile(source, root.path().join("misuse"), &shared_flags(root.path()));
    assert_eq!(run(Command::new(program).arg(root.path().join("sdk/lib"))), "");
}

#[needs("pkg-config")]
#[test]
fn pkg_config_builds_the_example() {
    let root = project();
    let lib = root.path().join("sdk/lib");
    let mut ask = Command::new("pkg-config");
    let flags = run(ask.env("PKG_CONFIG_PATH", lib.join("pkgconfig")).args(["--cflags", "--libs", "ggml-fat"]));
    let mut flags: Vec<String> = flags.split_whitespace().map(String::from).collect();
    flags.push(format!("-Wl,-rpath,{}", lib.display()));
    let program = compile(&format!("{EXAMPLE}/main.c"), root.path().join("app"), &flags);
    assert_eq!(run(&mut Command::new(program)), RESULT);
}

#[needs("cmake", "make")]
#[test]
fn cmake_builds_the_example() {
    let root = project();
    let build = root.path().join("build");
    run(Command::new("cmake")
        .args(["-S", EXAMPLE, "-B"])
        .arg(&build)
        .env("CMAKE_PREFIX_PATH", root.path().join("sdk")));
    run(Command::new("cmake").arg("--build").arg(&build));
    assert_eq!(run(&mut Command::new(build.join("c-app"))), RESULT);
    fs::remove_dir_all(root.path().join("sdk")).unwrap();
    assert_eq!(run(&mut Command::new(build.join("c-app-static"))), RESULT);
}

#[needs("c++")]
#[test]
fn the_header_is_valid_cpp() {
    let include = concat!("-I", env!("CARGO_MANIFEST_DIR"), "/../../builder/sdk");
    let flags = ["-fsyntax-only", "-Wall", "-Werror", include, "-xc++", &format!("{EXAMPLE}/main.c")];
    assert_eq!(run(Command::new("c++").args(flags)), "");
}
