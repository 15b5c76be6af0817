//! Installing from a path, and looking after the cache.

use crate::fixture::{MANIFEST, Outcome, PROGRAM, Sandbox, key_pair, mode, names, noise, package, zip};
use ggml_fat_packaging::{Cache, InstallOptions, Sha256, install};
use ggml_fat_platform::files;
use ggml_fat_tiers::Tier;
use std::fs;
use std::io::{Read, Write};
#[cfg(unix)]
use std::os::unix::fs::MetadataExt;
use std::process::Stdio;
use std::time::Instant;

#[test]
fn extracts_once_into_a_folder_named_by_content() {
    let (sandbox, archive) = (Sandbox::new(), package(&[("bin/tool", b"1")]));
    let folder = Outcome::of(sandbox.command("install").arg(sandbox.write("a.zip", &archive))).path();
    assert!(folder.ends_with(Sha256::of(&archive).to_string()));
    assert_eq!(fs::read(folder.join("bin/tool")).unwrap(), b"1");

    let (copy, cache) = (sandbox.write("copy.zip", &archive), Cache::new(&sandbox.path("cache")).unwrap());
    let again = install(copy.to_str().unwrap(), &cache, &InstallOptions::default(), &|_| {}).unwrap();
    assert_eq!((again.extracted, again.package.folder), (false, folder));
}

#[test]
#[cfg(unix)]
fn an_upgrade_leaves_the_old_folder_as_it_was() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("lib.so", b"old"), ("gone.so", b"old")]));
    let old = sandbox.run("install a.zip").path();
    let inode = fs::metadata(old.join("lib.so")).unwrap().ino();
    sandbox.write("a.zip", package(&[("lib.so", b"new")]));
    assert_eq!(names(&sandbox.run("install a.zip").path()), [MANIFEST, "lib.so"]);
    assert_eq!(fs::read(old.join("lib.so")).unwrap(), b"old");
    assert_eq!(fs::metadata(old.join("lib.so")).unwrap().ino(), inode);
}

#[test]
#[cfg(unix)]
fn needs_no_execute_bits_umask_temporary_folder_or_unzip() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("bin/tool", b"1")]));
    let mut command = sandbox.program("/bin/sh", "-c");
    command.args(["umask 077; exec \"$0\" install a.zip", PROGRAM]).env("TMPDIR", "absent").env("PATH", "absent");
    let folder = Outcome::of(&mut command).path();
    assert_eq!([&folder, &folder.join("bin"), &folder.join("bin/tool")].map(|path| mode(path)), [0o755, 0o755, 0o555]);
}

#[test]
#[cfg(unix)]
fn a_cache_that_cannot_be_written_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("a", b"1")]));
    sandbox.run("install a.zip --cache a.zip").fails("a.zip/v1/").says("Not a directory");
}

#[cfg(unix)]
#[ggml_fat_needs::needs("unshare -rm mount -t tmpfs -o noexec none .")]
#[test]
fn a_small_or_noexec_volume_may_be_the_temporary_folder_and_is_explained_as_the_cache() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("a", &noise(1, 200_000))]));
    fs::create_dir(sandbox.path("volume")).unwrap();
    let with_volume = |options: &str, flags: &str| {
        let script = format!("mount -t tmpfs -o {options} none volume && TMPDIR=volume exec \"$0\" {flags}");
        Outcome::of(sandbox.program("/usr/bin/env", "unshare -rm sh -c").args([&script, PROGRAM]))
    };
    with_volume("noexec,size=64k", "install a.zip").succeeds();
    with_volume("noexec", "install a.zip --cache volume").fails("mounted noexec");
    with_volume("size=64k", "install a.zip --cache volume").fails("No space left");
}

#[test]
#[cfg(unix)]
fn takes_a_foreign_archive_with_a_wrapper_and_links() {
    let sandbox = Sandbox::new();
    let tool = fs::read(sandbox.cc("tool", "int main(void) { return 0; }", "")).unwrap();
    sandbox.write("a.zip", zip(&[("app-1/tool", &tool), ("app-1/lib.so.1", b"1"), ("app-1/lib.so", b"-> lib.so.1")]));
    let folder = sandbox.run("install a.zip").path();
    assert_eq!(fs::read(folder.join("lib.so")).unwrap(), b"1");
    Outcome::of(&mut sandbox.program(folder.join("tool"), "")).succeeds();
}

#[test]
fn takes_what_macos_and_bsdtar_add_to_an_archive() {
    let (sandbox, mut tar) = (Sandbox::new(), tar::Builder::new(Vec::new()));
    for name in [".DS_Store", "._app-1", "app-1/a"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(1);
        tar.append_data(&mut header, name, &b"1"[..]).unwrap();
    }
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(&tar.into_inner().unwrap()).unwrap();
    sandbox.write("a.tar.gz", [gzip.finish().unwrap(), vec![0; 2048]].concat());
    assert_eq!(names(&sandbox.run("install a.tar.gz").path()), ["a"]);
}

#[test]
fn checks_a_hash_beside_the_archive() {
    let (sandbox, archive) = (Sandbox::new(), package(&[("a", b"1")]));
    sandbox.write("a.zip", &archive);
    sandbox.write("a.zip.sha256", format!("{}  a.zip\n", Sha256::of("other")));
    sandbox.run("install a.zip").fails("a.zip.sha256");
    sandbox.write("a.zip.sha256", format!("\u{feff}{} *a.zip\r\n", Sha256::of(archive).to_string().to_uppercase()));
    sandbox.run("install a.zip").succeeds();
}

#[test]
fn a_key_demands_its_signature_even_when_the_cache_is_warm() {
    let (sandbox, archive) = (Sandbox::new(), package(&[("a", b"1")]));
    let (key, _) = (key_pair(&sandbox, "right"), key_pair(&sandbox, "wrong"));
    sandbox.write("a.zip", &archive);
    sandbox.run("install a.zip").succeeds();
    sandbox.run("install a.zip --key right.pub").fails("no signature");
    sandbox.write("a.zip.minisig", minisign::sign(None, &key, &archive[..], None, None).unwrap().into_string());
    sandbox.run("install a.zip --key right.pub").succeeds();
    sandbox.run("install a.zip --key wrong.pub").fails("not signed with this key");
}

#[test]
#[cfg_attr(target_arch = "aarch64", ignore = "its tiers are x86-64's")]
fn only_best_keeps_one_tier_and_x64_under_its_own_name() {
    let sandbox = Sandbox::new();
    let files = ["x64", "sse42", "zen4"].map(Tier::file_name_for);
    sandbox.write("a.zip", package(&files.each_ref().map(|name| (name.as_str(), &b"1"[..]))));
    let best = || Outcome::of(sandbox.command("install a.zip --only-best").env("GGML_CPU_MAX", "haswell")).path();
    let (slim, whole) = (best(), sandbox.run("install a.zip").path());
    let mut kept = [MANIFEST, &files[1], &files[0]];
    kept.sort_unstable();
    assert_eq!(names(&slim), kept);
    assert!(!fs::read_to_string(slim.join(MANIFEST)).unwrap().contains("zen4"));
    assert_eq!((names(&whole).len(), best()), (4, slim));
}

#[test]
fn verify_finds_damage_and_the_next_install_repairs_it() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("a", b"1"), ("b", b"2")]));
    let folder = sandbox.run("install a.zip").path();
    sandbox.run("cache verify").succeeds().says("intact");
    files::set_mode(&folder.join("a"), 0o755).unwrap();
    fs::write(folder.join("a"), "9").unwrap();
    fs::rename(folder.join("b"), folder.join("c")).unwrap();
    sandbox.run("cache verify").fails("changed: a").says("missing: b").says("extra: c");
    assert_eq!(sandbox.run("install a.zip").says("repairing").path(), folder);
    assert_eq!(fs::read(folder.join("a")).unwrap(), b"1");
    sandbox.run("cache verify").succeeds();
}

#[test]
#[cfg(unix)]
fn prune_spares_what_is_pinned_recent_or_mapped() {
    let sandbox = Sandbox::new();
    let source = "#include <unistd.h>\nint main(void) { char c; return write(1, \"x\", 1) + read(0, &c, 1); }";
    let tool = fs::read(sandbox.cc("tool", source, "")).unwrap();
    let [pinned, running, idle] = [&b"pinned"[..], &tool, b"idle"].map(|content| {
        let archive = package(&[("tool", content)]);
        let pin = if content == b"pinned" { format!("--sha256 {}", Sha256::of(&archive)) } else { String::new() };
        sandbox.write("a.zip", archive);
        sandbox.run(&format!("install a.zip {pin}")).path()
    });
    let mut process = sandbox.program(running.join("tool"), "");
    let mut process = process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    process.stdout.take().unwrap().read_exact(&mut [0]).unwrap();

    sandbox.run("cache prune").succeeds().says("recently used");
    sandbox.run("cache prune --keep-days 0").succeeds().says("kept, newest of its source");
    sandbox.run("cache prune --keep-days 0 --including-newest --dry-run").succeeds().says("would be removed");
    assert!(idle.exists());
    sandbox.run("cache prune --keep-days 0 --including-newest").succeeds();
    assert_eq!([&pinned, &running, &idle].map(|folder| folder.exists()), [true, true, false]);

    process.wait().unwrap();
    Outcome::of(sandbox.command("cache unpin").arg(&pinned)).succeeds();
    sandbox.run("cache prune --keep-days 0").succeeds();
    assert_eq!(names(&sandbox.path("cache/v1/packages")), [""; 0]);
}

/// Writes `a.zip`, and returns its files.
fn many_files(sandbox: &Sandbox) -> Vec<(String, Vec<u8>)> {
    let files: Vec<_> = (0..12).map(|index| (format!("lib/{index}.so"), noise(index, 200_000))).collect();
    sandbox.write("a.zip", package(&files.iter().map(|(name, data)| (&**name, &**data)).collect::<Vec<_>>()));
    files
}

#[test]
fn of_sixteen_installers_at_once_one_extracts_and_all_succeed() {
    let sandbox = Sandbox::new();
    let files = many_files(&sandbox);
    let install = || {
        let result = sandbox.run("install a.zip --json").succeeds().json();
        for (name, data) in &files {
            assert!(fs::read(sandbox.path(result["folder"].as_str().unwrap()).join(name)).unwrap() == *data);
        }
        usize::from(result["extracted"] == true)
    };
    let extractions: usize = std::thread::scope(|scope| {
        [(); 16].map(|()| scope.spawn(install)).into_iter().map(|thread| thread.join().unwrap()).sum()
    });
    assert_eq!(extractions, 1);
}

#[test]
#[cfg(unix)]
fn a_hundred_kills_leave_a_whole_package_or_none_and_spare_the_old_one() {
    let sandbox = Sandbox::new();
    sandbox.write("old.zip", package(&[("a", b"old")]));
    let (old, files) = (sandbox.run("install old.zip").path(), many_files(&sandbox));
    let started = Instant::now();
    let folder = sandbox.run("install a.zip").path();
    let (mut span, cache) = (started.elapsed(), Cache::new(&sandbox.path("cache")).unwrap());
    let record = sandbox.path("cache/v1/records").join(folder.file_name().unwrap());

    let (mut random, mut kills, mut mid_extraction) = (fastrand::Rng::with_seed(5), 0, 0);
    while kills < 100 || mid_extraction < 10 {
        if fs::remove_file(&record).is_ok() {
            fs::remove_dir_all(&folder).unwrap();
        }
        let mut installer = sandbox.command("install a.zip --quiet").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(span.mul_f64(random.f64()));
        installer.kill().unwrap();
        let code = installer.wait().unwrap().code();
        assert!(matches!(code, None | Some(0)));
        // Follow the machine's pace, so that kills fall all over an install and a few come too late.
        span = span.mul_f64(if code.is_none() { 1.02 } else { 0.9 });
        kills += usize::from(code.is_none());
        mid_extraction += usize::from(!names(&sandbox.path("cache/v1/staging")).is_empty());
        assert!(kills < 1000, "no kill falls inside an extraction");

        assert!(cache.verify().unwrap().iter().all(|(_, damage)| damage.is_empty()));
        assert!(!folder.exists() || files.iter().all(|(name, data)| fs::read(folder.join(name)).unwrap() == *data));
        assert_eq!(fs::read(old.join("a")).unwrap(), b"old");
    }
    assert_eq!(sandbox.run("install a.zip").path(), folder);
    sandbox.run("cache prune").succeeds();
    assert_eq!((sandbox.installed().len(), names(&sandbox.path("cache/v1/staging")).len()), (2, 0));
}

#[test]
#[cfg(unix)]
fn memory_does_not_grow_with_the_archive() {
    let sandbox = Sandbox::new();
    sandbox.write("a.zip", package(&[("big", &vec![7; 48 << 20])]));
    let mut command = sandbox.program("/bin/sh", "-c");
    Outcome::of(command.args(["ulimit -d 12000; exec \"$0\" install a.zip", PROGRAM])).succeeds();
}

#[test]
#[cfg_attr(windows, ignore = "it needs GNU tar")]
fn a_tar_may_have_a_label_any_record_size_and_the_oldest_form() {
    let sandbox = Sandbox::new();
    sandbox.write("a", noise(1, 3000));
    for flags in ["-b 6000", "-V label", "-V label --format=pax", "--format=v7"] {
        for compressor in ["", "-z"] {
            Outcome::of(&mut sandbox.program("tar", &format!("{flags} {compressor} -cf a.tar a"))).succeeds();
            let folder = sandbox.run("install a.tar").path();
            assert_eq!((names(&folder), fs::read(folder.join("a")).unwrap()), (vec!["a".into()], noise(1, 3000)));
        }
    }
    Outcome::of(&mut sandbox.program("tar", "-b 9000 -czf a.tar a")).succeeds();
    sandbox.run("install a.tar --max-bytes 2000000").fails("padding is over the limit");
}
