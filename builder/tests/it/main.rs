//! Staging, on a workspace of one tiny library that records how it was compiled.

#![cfg(unix)]

use ggml_fat_builder::{Builder, Error, Target, Tier};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use tempfile::TempDir;

const LOWEST: &[&Tier] = &[Tier::baseline(Target::HOST.arch)];
/// Its library and its package; a CPU above it; and a tier that only upstream builds.
const NAMES: [&str; 4] = if cfg!(target_arch = "aarch64") {
    ["libggml-cpu-armv8.0_1.so", "ggml-cpu-armv8_0_1", "neoverse-n1", "armv8.2_1"]
} else {
    ["libggml-cpu-x64.so", "ggml-cpu-x64", "haswell", "piledriver"]
};
const LIBRARY: &str = NAMES[0];

fn builder(root: &Path) -> Builder {
    Builder::new().tiers(LOWEST).source(root).target_dir(root.join("target")).quiet(true)
}

fn workspace(code: &str) -> TempDir {
    let root = TempDir::new().unwrap();
    fs::create_dir_all(root.path().join("cpu-variants/variants")).unwrap();
    let manifest =
        format!("[package]\nname = '{}'\nedition = '2024'\n[lib]\npath = 'lib.rs'\ncrate-type = ['cdylib']", NAMES[1]);
    fs::write(root.path().join("Cargo.toml"), manifest).unwrap();
    fs::write(root.path().join("lib.rs"), code).unwrap();
    root
}

fn export(name: &str) -> String {
    format!("#[unsafe(no_mangle)] extern \"C\" fn {name}() {{}}")
}

fn holds(folder: &Path, name: &str) -> bool {
    String::from_utf8_lossy(&fs::read(folder.join(LIBRARY)).unwrap()).contains(name)
}

/// Runs a test in a process of its own, with more variables.
fn again(test: &str, variables: &[(&str, &str)]) {
    let mut command = Command::new(env::current_exe().unwrap());
    let output = command.args(["--exact", test]).envs(variables.iter().copied()).output().unwrap();
    let output = String::from_utf8_lossy(&output.stdout);
    assert!(output.contains("1 passed"), "{output}");
}

#[test]
fn the_callers_flags_never_reach_the_libraries() {
    if env::var_os("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS").is_none() {
        let variables = [("CARGO_PROFILE_RELEASE_DEBUG_ASSERTIONS", "true"), ("RUSTFLAGS", "-Ctarget-cpu=native")];
        return again("the_callers_flags_never_reach_the_libraries", &variables);
    }
    let root = workspace(
        r#"#[cfg(any(target_feature = "sse3", target_feature = "lse", debug_assertions, panic = "abort"))] compile_error!("");"#,
    );
    fs::create_dir(root.path().join(".cargo")).unwrap();
    let config =
        format!("target.{}.rustflags = ['-Ctarget-cpu={}']\nprofile.release.panic = 'abort'", Target::HOST, NAMES[2]);
    fs::write(root.path().join(".cargo/config.toml"), config).unwrap();
    let out = root.path().join("out");
    assert_eq!(builder(root.path()).stage(&out).unwrap(), [out.join(LIBRARY)]);
}

#[test]
fn a_change_is_staged_and_a_failed_build_changes_nothing() {
    let root = workspace(&export("first_edition"));
    let out = root.path().join("out");
    builder(root.path()).stage(&out).unwrap();
    assert!(holds(&out, "first_edition"));

    fs::write(root.path().join("lib.rs"), "compile_error!(\"planted\");").unwrap();
    assert!(builder(root.path()).stage(&out).unwrap_err().to_string().contains("planted"));
    assert!(holds(&out, "first_edition"));

    fs::write(root.path().join("lib.rs"), export("second_edition")).unwrap();
    builder(root.path()).stage(&out).unwrap();
    assert!(holds(&out, "second_edition"));
    assert_eq!(fs::read_dir(&out).unwrap().count(), 1);
}

#[test]
fn a_plain_release_build_is_reused_from_under_cargo() {
    // A build against a sysroot shares nothing with a plain one.
    if env::var_os("GGML_FAT_SYSROOT").is_some_and(|folder| !folder.is_empty()) {
        return again("a_plain_release_build_is_reused_from_under_cargo", &[("GGML_FAT_SYSROOT", "")]);
    }
    let root = workspace("");
    let script = r#"fn main() {
        println!("cargo::rerun-if-env-changed=CARGO_MANIFEST_DIR\ncargo::rerun-if-env-changed=CARGO_PKG_NAME");
        std::fs::write("runs", std::fs::read_to_string("runs").unwrap_or_default() + "ran ").unwrap();
    }"#;
    fs::write(root.path().join("build.rs"), script).unwrap();
    // As from a shell, with none of what Cargo told this test about its package.
    let mut plain = Command::new(env!("CARGO"));
    plain.args(["build", "--release", "--quiet", "--target-dir=target"]).current_dir(root.path());
    plain.env_remove("CARGO_MANIFEST_DIR").env_remove("CARGO_PKG_NAME").env("CARGO_ENCODED_RUSTFLAGS", "");
    assert!(plain.status().unwrap().success());

    builder(root.path()).stage(root.path().join("out")).unwrap();
    assert_eq!(fs::read_to_string(root.path().join("runs")).unwrap(), "ran ");
}

#[test]
fn a_build_script_stages_the_revision_that_it_was_given() {
    let Some(binaries) = env::var_os("TEST_BINARIES") else {
        let folder = TempDir::new().unwrap();
        let binaries = folder.path().to_str().unwrap();
        let out = format!("{binaries}/build/app-0123/out");
        let variables = [("TEST_BINARIES", binaries), ("OUT_DIR", &out), ("TARGET", Target::HOST.triple)];
        return again("a_build_script_stages_the_revision_that_it_was_given", &variables);
    };
    // Both are older than any build, so Cargo sees no change between them, as it sees none between its git checkouts.
    let revisions = ["first_edition", "second_edition"].map(|name| (name, workspace(&export(name))));
    for (name, root) in [&revisions[0], &revisions[1], &revisions[0]] {
        let builder = Builder::new().tiers(LOWEST).source(root.path());
        assert_eq!(builder.stage_beside_binary().unwrap(), binaries);
        for folder in ["", "deps", "examples"] {
            assert!(holds(&Path::new(&binaries).join(folder), name), "{name} is not in {folder:?}");
        }
    }
}

#[test]
fn a_build_folder_apart_from_the_target_folder_gets_only_the_tests_libraries() {
    const TEST: &str = "a_build_folder_apart_from_the_target_folder_gets_only_the_tests_libraries";
    let Some(root) = env::var_os("TEST_ROOT").map(PathBuf::from) else {
        for triple in ["", Target::HOST.triple] {
            let folder = TempDir::new().unwrap();
            let root = folder.path().to_str().unwrap();
            let out = format!("{root}/build/{triple}/debug/build/app-0123/out");
            let path = format!("/elsewhere:{root}/target/debug:{root}/build/debug/deps");
            let target = Target::HOST.triple;
            again(TEST, &[("TEST_ROOT", root), ("OUT_DIR", &out), ("TARGET", target), ("LD_LIBRARY_PATH", &path)]);
            let has = |top, below| folder.path().join(top).join(triple).join(below).join(LIBRARY).exists();
            assert!(has("target", "debug") && has("target", "debug/examples") && has("build", "debug/deps"));
            assert!(!has("build", "debug"));
        }
        return;
    };
    fs::write(root.join(LIBRARY), "ready").unwrap();
    Builder::new().tiers(LOWEST).prebuilt(&root).stage_beside_binary().unwrap();
}

#[test]
fn the_vendored_builder_can_build_what_the_workspace_does() {
    let read = |path| fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    for tier in ggml_fat_tiers::Arch::ALL.into_iter().flat_map(Tier::ours).map(|tier| tier.name.replace('.', "_")) {
        assert!(read("Cargo.toml").contains(&format!("\nggml-cpu-{tier} = ")), "builder/Cargo.toml lacks {tier}");
    }
    let workspace = read("../Cargo.toml");
    let profile = workspace.split_once("\n[profile.release]\n").unwrap().1.split("\n\n").next().unwrap();
    let settings: String =
        profile.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, "\n"]).collect();
    let quoted = format!("{:?}", format!("[profile.release]\n{settings}"));
    assert!(read("src/dependency.rs").contains(&quoted), "PROFILE in builder/src/dependency.rs must be {quoted}");
}

#[test]
fn wrong_folders_and_tiers_are_named() {
    let (root, empty) = (workspace(""), TempDir::new().unwrap());
    let (good, out) = (|| builder(root.path()), root.path().join("out"));
    assert!(matches!(good().source(empty.path()).stage(&out), Err(Error::NotSource(_))));
    assert!(matches!(good().sysroot(empty.path()).stage(&out), Err(Error::NotSysroot(_))));
    assert!(matches!(good().prebuilt(empty.path()).stage(&out), Err(Error::Missing(path)) if path.ends_with(LIBRARY)));
    let foreign = [Tier::named(NAMES[3]).unwrap()];
    assert!(matches!(good().tiers(&foreign).stage(&out), Err(Error::ForeignTier(name)) if name == NAMES[3]));
    let arm = good().target(Target::named("aarch64-unknown-linux-gnu").unwrap());
    let refusal = arm.tiers(&[ggml_fat_tiers::table::X64_TIER]).stage(&out).unwrap_err().to_string();
    assert!(refusal.starts_with("x64 is a tier of x86-64; ") && refusal.contains("armv8.6_1"), "{refusal}");
    assert!(!out.exists());
}
