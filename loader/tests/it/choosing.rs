//! Folders with something wrong in them.

use crate::support::{Folder, compile, says, tier, verdict};
use ggml_fat_loader::{Error, Loaded, Loader, Variant};
use sha2::{Digest, Sha256};
use std::fs;
use std::time::Duration;

/// The loader must pass over sse42 for x64, and warn with the cause.
#[track_caller]
fn falls_back(loader: &Loader, expected: &str) {
    let Loaded { variant, report, .. } = loader.load().unwrap();
    assert_eq!(variant.tier(), tier("x64"));
    says(verdict(&report, "sse42"), expected);
    let warning = report.warnings.last().unwrap();
    says(warning, "using x64, but this CPU could run sse42");
    says(warning, expected.split_once(": ").unwrap().1);
}

#[test]
fn a_sound_folder_gives_its_best_and_no_warning() {
    let folder = Folder::of(&["x64", "sse42"]);
    let Loaded { variant, report, .. } = folder.loader().load().unwrap();
    assert_eq!(variant.path(), folder.file("sse42"));
    assert_eq!(variant.release().unwrap(), env!("CARGO_PKG_VERSION"));
    assert_eq!(verdict(&report, "x64"), "outranked: ranks below sse42");
    assert_eq!(report.warnings, [""; 0]);
}

#[test]
fn a_file_cut_anywhere_is_skipped() {
    let folder = Folder::of(&["x64", "sse42"]);
    let whole = fs::read(folder.file("sse42")).unwrap();
    for length in [0, 3, 63, 64, 500, 4096, whole.len() / 2, whole.len() - 1] {
        fs::write(folder.file("sse42"), &whole[..length]).unwrap();
        falls_back(&folder.loader(), "damaged: is cut short");
    }
}

#[test]
fn a_cut_file_that_would_not_win_is_reported() {
    let folder = Folder::of(&["x64", "sse42"]);
    fs::File::options().write(true).open(folder.file("x64")).unwrap().set_len(8192).unwrap();
    for report in [folder.loader().load().unwrap().report, folder.loader().probe().unwrap()] {
        assert_eq!(report.selected(), Some(tier("sse42")));
        says(&report.warnings[0], "libggml-cpu-x64.so is cut short");
    }
}

#[test]
fn what_is_no_x86_library_is_skipped() {
    let folder = Folder::of(&["x64", "sse42"]);
    let (file, whole) = (folder.file("sse42"), fs::read(folder.file("sse42")).unwrap());
    let (mut arm, mut unfinished) = (whole.clone(), whole);
    arm[18] = 183;
    unfinished[4096..].fill(0);
    for (bytes, expected) in [
        (&b"libggml-cpu-sse42.so.0"[..], "damaged: is not an ELF library"),
        (&arm, "damaged: is not built for x86-64"),
        (&unfinished, "damaged: is damaged"),
    ] {
        fs::write(&file, bytes).unwrap();
        falls_back(&folder.loader(), expected);
    }
    fs::remove_file(&file).unwrap();
    std::os::unix::fs::symlink("gone", &file).unwrap();
    falls_back(&folder.loader(), "damaged: cannot be read");
    fs::remove_file(&file).unwrap();
    fs::create_dir(&file).unwrap();
    falls_back(&folder.loader(), "damaged: is not a regular file");
}

#[test]
fn an_absent_best_tier_is_a_warning() {
    let report = Folder::of(&["x64"]).loader().load().unwrap().report;
    assert_eq!(report.warnings, ["using x64, but this CPU could run sse42: libggml-cpu-sse42.so is missing"]);
}

#[test]
fn a_winner_that_fails_to_load_or_start_gives_way() {
    let folder = Folder::of(&["x64"]);
    let needed = folder.path().join("libabsent.so");
    compile("host.c", &needed, &["-shared", "-fPIC", "-Wl,-soname,libabsent.so"]);
    let folder = folder.ours("sse42", &["-Wl,--no-as-needed", needed.to_str().unwrap()]);
    falls_back(&folder.loader(), "unloadable: cannot be loaded: libabsent.so");

    fs::rename(needed, folder.file("sse42")).unwrap();
    falls_back(&folder.loader(), "unloadable: is not a CPU variant");
    falls_back(&folder.ours("sse42", &["-DCONTEXT=0"]).loader(), "unloadable: failed to initialise");
}

#[test]
fn upstreams_variant_gets_the_base_library_beside_it() {
    let folder = Folder::of(&[]);
    let base = folder.path().join("libggml-base.so.7");
    compile("variant.c", &base, &["-shared", "-fPIC", "-w", "-DSCORE=0", "-Wl,-soname,libggml-base.so.7"]);
    let folder = folder.upstream("sse42", &["-Wl,--no-as-needed", base.to_str().unwrap()]);
    assert_eq!(folder.loader().probe().unwrap().selected(), Some(tier("sse42")));
    fs::remove_file(base).unwrap();
    says(verdict(&folder.loader().probe().unwrap(), "sse42"), "cannot be loaded: libggml-base.so.7");
}

#[test]
fn a_renamed_file_is_not_trusted() {
    let folder = Folder::of(&["x64", "zen4"]);
    fs::rename(folder.file("zen4"), folder.file("sse42")).unwrap();
    falls_back(&folder.loader(), "unloadable: ");
    says(Variant::open(folder.file("sse42")).unwrap_err(), "misnamed");
    falls_back(&folder.upstream("sse42", &["-DSCORE=64"]).loader(), "unloadable: is misnamed: it scores 64");
}

#[test]
fn a_file_of_an_unknown_or_excluded_tier_is_never_run() {
    let trap = ["-DON_SCORE=abort()"];
    let folder = Folder::of(&["x64"]).upstream("zen9", &trap).upstream("piledriver", &trap);
    let report = folder.loader().probe().unwrap();
    assert_eq!(report.selected(), Some(tier("x64")));
    says(verdict(&report, "zen9"), "unknown-tier");
}

#[test]
fn upstreams_variants_rank_with_ours_but_need_a_ggml() {
    let folder = Folder::of(&["x64"]).upstream("sse42", &[]);
    assert_eq!(folder.loader().probe().unwrap().selected(), Some(tier("sse42")));
    falls_back(&folder.loader(), "needs-ggml: has no ggml_fat_api");
}

#[test]
fn a_trial_demotes_a_tier_that_crashes_hangs_or_computes_wrongly() {
    for (fault, expected) in [
        ("-DON_COMPUTE=__builtin_trap()", "it crashed with SIGILL"),
        ("-DON_COMPUTE=exit(0)", "it ended without an answer"),
        ("-DON_COMPUTE=", "a f32 product gave 0.000"),
    ] {
        let folder = Folder::of(&["x64"]).ours("sse42", &[fault]);
        assert_eq!(folder.loader().load().unwrap().variant.tier(), tier("sse42"));
        let expected = format!("failed-trial: failed its trial: {expected}");
        falls_back(&folder.loader().trial(Loader::TRIAL_LIMIT), &expected);
    }
    let folder = Folder::of(&[]).ours("sse42", &["-DON_COMPUTE=pause()"]);
    says(folder.loader().trial(Duration::from_millis(100)).load().unwrap_err(), "it did not finish in 100ms");
}

#[test]
fn verification_finds_a_changed_byte() {
    let folder = Folder::of(&["x64", "sse42"]);
    let loader = folder.loader().verify(true);
    says(loader.load().unwrap_err(), "there is no ggml-fat-manifest.toml");

    let entry = |name| {
        let hash = Sha256::digest(fs::read(folder.file(name)).unwrap());
        format!("[[file]]\r\npath = 'libggml-cpu-{name}.so'\r\nsha256 = '{hash:X}'\r\n")
    };
    let manifest = folder.path().join("ggml-fat-manifest.toml");
    fs::write(&manifest, format!("format = 1\n{}", entry("x64"))).unwrap();
    falls_back(&loader, "damaged: cannot be verified");
    fs::write(&manifest, format!("\u{feff}format = 1\r\n\r\n{}{}", entry("x64"), entry("sse42"))).unwrap();
    assert_eq!(loader.load().unwrap().variant.tier(), tier("sse42"));

    let mut bytes = fs::read(folder.file("sse42")).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::remove_file(folder.file("sse42")).unwrap();
    fs::write(folder.file("sse42"), bytes).unwrap();
    falls_back(&loader, "damaged: differs from the manifest");
    fs::write(&manifest, "format = 2").unwrap();
    says(loader.load().unwrap_err(), "is not in format 1");
}

#[test]
fn overrides_are_obeyed_or_refused() {
    let folder = Folder::of(&["x64", "sse42"]);
    for loader in [folder.loader().force("X64"), folder.loader().max("x64"), folder.loader().disable("ssse3")] {
        let report = loader.load().unwrap().report;
        assert_eq!((report.selected(), report.warnings.len()), (Some(tier("x64")), 0));
        says(verdict(&report, "sse42"), "excluded");
    }
    assert!(matches!(folder.loader().force("hasswell").load(), Err(Error::Override(_))));
    says(folder.loader().force("icelake").probe_as("haswell").unwrap_err(), "needs avx512f, which this CPU lacks");
    says(Folder::of(&["x64"]).loader().force("sse42").load().unwrap_err(), "sse42 is forced, but there is no");
}

#[test]
fn a_missing_or_empty_folder_is_named() {
    let folder = Folder::of(&[]);
    let path = folder.path().display();
    says(folder.loader().load().unwrap_err(), &format!("{path}: holds no libggml-cpu-<tier>.so"));
    says(Loader::new().dir(folder.path().join("gone")).load().unwrap_err(), &format!("{path}/gone: cannot be read"));
}

#[test]
fn the_report_names_the_masked_flag() {
    let folder = Folder::of(&["sse42", "ivybridge", "haswell"]);
    let probe = |cpu| Loader::new().dir(folder.path()).probe_as(cpu).unwrap();
    assert_eq!(verdict(&probe("Haswell,-bmi2"), "haswell"), "unrunnable: needs bmi2, which this CPU lacks");
    assert_eq!(
        probe("Haswell,-xsave").warnings,
        ["using sse42, but this CPU has the instructions for haswell: \
          it needs avx, which the operating system has not enabled"]
    );
}
