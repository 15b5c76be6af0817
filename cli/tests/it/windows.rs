//! What is particular to Windows, under a path that is not ASCII and is longer than 260 characters.

use crate::fixture::{Outcome, PROGRAM, Sandbox, names, package, variants, zip};
use ggml_fat_platform::library::Library;
use std::fs;

const X64: &str = "ggml-cpu-x64.dll";
const AVX: &str = "ggml-cpu-sandybridge.dll";

fn real(name: &str) -> Vec<u8> {
    fs::read(variants().join(name)).unwrap()
}

fn far() -> String {
    "Пользователь/模型/".repeat(18)
}

#[test]
fn the_package_is_made_installed_and_run_under_any_path() {
    let sandbox = Sandbox::new();
    // A test build by MSVC needs its runtime.
    let mut pack = sandbox.command("pack --tiers x64,sandybridge --level 1 --out 模型 --system-library vcruntime*");
    let archive = Outcome::of(pack.env("GGML_FAT_PREBUILT", variants())).says("sandybridge: 8 quantised").path();
    let mut install = sandbox.command("install");
    install
        .arg(archive)
        .env_remove("GGML_FAT_CACHE")
        .env("LOCALAPPDATA", std::path::absolute(sandbox.path(far())).unwrap());
    let folder = Outcome::of(&mut install).path();
    assert!(sandbox.path(far()).join("ggml-fat/v1/packages").is_dir() && folder.join("ggml-fat.exe").is_file());
    let run = |args| Outcome::of(sandbox.command(args).arg(&folder)).succeeds();
    // Not `probe`, which asks for the folder's real path: Wine cannot give a long one.
    run("check --expect sandybridge --no-speed");
    run("audit");
    run("ops -b x64 -o SQR --no-cache --dir").says("tests passed");
}

#[test]
fn a_damaged_dll_gives_way_and_nothing_is_taken_from_the_working_directory_or_path() {
    let (sandbox, whole) = (Sandbox::new(), real(AVX));
    sandbox.write(&format!("v/{X64}"), real(X64));
    let mut blank = whole.clone();
    blank[4096..].fill(0);
    for (bytes, words) in
        [(&whole[..500], "cut short"), (&whole[..9000], "cut short"), (b"text", "not a DLL"), (&blank, "blank")]
    {
        sandbox.write(&format!("v/{AVX}"), bytes);
        sandbox.run("probe v").succeeds().says("selected: x64").says(words);
    }

    // It imports from a library of its own, which lies only where nothing may look.
    let mut needy = whole;
    let (old, new) = (b"ntdll.dll\0", b"other.dll\0");
    while let Some(at) = needy.windows(old.len()).position(|window| window == old) {
        needy[at..][..new.len()].copy_from_slice(new);
    }
    sandbox.write(&format!("v/{AVX}"), needy);
    sandbox.write("other.dll", real(X64));
    sandbox.write(X64, real(X64));
    let outcome = Outcome::of(sandbox.command("probe v").env("PATH", sandbox.path("")));
    outcome.succeeds().says("selected: x64").says("a DLL that it needs is missing");
    fs::copy(PROGRAM, sandbox.write("bin/ggml-fat.exe", "")).unwrap();
    Outcome::of(sandbox.program(sandbox.path("bin/ggml-fat.exe"), "probe").env("PATH", sandbox.path("")))
        .fails("no usable");
}

#[test]
fn a_variant_that_crashes_fails_its_trial_in_a_child() {
    let (sandbox, mut planted) = (Sandbox::new(), real(AVX));
    // Each `vzeroupper`, which only the tier's own code has, becomes `ud2`.
    for at in 0..planted.len() - 3 {
        if planted[at..].starts_with(&[0xc5, 0xf8, 0x77]) {
            planted[at..][..2].copy_from_slice(&[0x0f, 0x0b]);
        }
    }
    sandbox.write(&format!("v/{X64}"), real(X64));
    sandbox.write(&format!("v/{AVX}"), planted);
    sandbox.run("probe --trial v").succeeds().says("selected: x64").says("failed its trial: it crashed with");
    sandbox.run("ops --dir v -b sandybridge -o MUL_MAT -p q8_0 --profile small --no-cache").fails("crashed with");
}

#[test]
fn names_that_windows_cannot_have_are_refused() {
    let sandbox = Sandbox::new();
    for (name, content, words) in [
        ("dir/NUL.txt", "1", "a device"),
        ("a:stream", "1", "a stream"),
        ("C:/out", "1", "a drive"),
        ("A", "1", "only by case"),
        ("a.", "1", "ends in a dot"),
        ("link", "-> a", "is a link"),
    ] {
        sandbox.write("a.zip", zip(&[("a", b"1"), (name, content.as_bytes())]));
        sandbox.run("install a.zip").fails(words);
        assert_eq!(names(&sandbox.path("cache/v1/staging")), [""; 0]);
    }
}

#[test]
fn a_loaded_dll_is_never_deleted_and_its_package_can_be_repaired() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[(X64, &real(X64)), ("notes", b"1")]));
    let folder = sandbox.run("install a.zip").path();
    let loaded = Library::open(&folder.join(X64)).unwrap();
    sandbox.run("cache prune --keep-days 0").succeeds().says("kept, in use");

    ggml_fat_platform::files::remove(&folder.join("notes")).unwrap();
    assert_eq!(sandbox.run("install a.zip").says("repairing").path(), folder);
    sandbox.run("cache verify").succeeds();
    sandbox.run("cache prune").succeeds();
    assert_eq!(names(&sandbox.path("cache/v1/staging")).len(), 1);
    drop(loaded);
    sandbox.run("cache prune --keep-days 0 --including-newest").succeeds();
    assert_eq!(["staging", "packages"].map(|area| names(&sandbox.path("cache/v1").join(area)).len()), [0, 0]);
}
