//! Archives that must be refused, with nothing kept.

use crate::fixture::{MANIFEST, Outcome, PROGRAM, Sandbox, manifest, names, noise, package, zip};
use tar::EntryType::{self, Fifo, Link, Regular, Symlink};

/// A tar whose names are written unchecked. The text is a file's content or a link's target.
fn tar(entries: &[(EntryType, &str, &str)]) -> Vec<u8> {
    let mut tar = tar::Builder::new(Vec::new());
    for &(kind, name, text) in entries {
        let (mut header, content) = (tar::Header::new_gnu(), if kind == Regular { text } else { "" });
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(if kind == Regular { "" } else { text }).unwrap();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_cksum();
        tar.append(&header, content.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap()
}

#[track_caller]
fn refused(archive: &[u8], flags: &str, kind: &str, words: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("archive", archive);
    let error = sandbox.run(&format!("install archive --json {flags}")).fails(words).json();
    assert_eq!((&error["event"], &error["kind"]), (&"error".into(), &kind.into()), "{error}");
    for area in ["packages", "records", "staging"] {
        assert_eq!(names(&sandbox.path("cache/v1").join(area)), [""; 0], "{area}");
    }
    let mut left = names(&sandbox.path(""));
    left.retain(|name| name != "cache");
    assert_eq!(left, ["archive"]);
}

#[test]
fn paths_that_leave_the_folder() {
    refused(&zip(&[("a", b"1"), ("../../../../out", b"2")]), "", "archive", "leaves the folder");
    refused(&zip(&[("a\\..\\..\\out", b"2")]), "", "archive", "leaves the folder");
    refused(&tar(&[(Regular, "a/../../out", "1")]), "", "archive", "leaves the folder");
    let elsewhere = tempfile::tempdir().unwrap();
    let absolute = elsewhere.path().join("out");
    let words = if cfg!(windows) { "names a drive" } else { "leaves the folder" };
    refused(&tar(&[(Regular, absolute.to_str().unwrap(), "1")]), "", "archive", words);
    assert!(!absolute.exists());
}

#[test]
#[cfg(unix)]
fn links_that_leave_the_folder_or_loop() {
    refused(&zip(&[("a", b"1"), ("link", b"-> ../a")]), "", "archive", "leaves the folder");
    refused(&tar(&[(Regular, "a", "1"), (Symlink, "link", "/nowhere")]), "", "archive", "leaves the folder");
    // Each of these looks harmless by its text alone.
    refused(&tar(&[(Symlink, "here", "."), (Symlink, "up", "here/..")]), "", "archive", "leaves the folder");
    refused(&tar(&[(Symlink, "a", "b"), (Symlink, "b", "a")]), "", "archive", "loops");
    refused(&tar(&[(Symlink, "a", ".."), (Regular, "a/out", "1")]), "", "archive", "both a folder and");
    refused(&tar(&[(Link, "a", "../../../../archive")]), "", "archive", "leaves the folder");
    refused(&tar(&[(Fifo, "a", "")]), "", "archive", "a device or a pipe");
}

#[test]
fn duplicate_entries() {
    refused(&tar(&[(Regular, "a", "1"), (Regular, "./a", "2")]), "", "archive", "duplicate");
    let mut twice = zip(&[("name-1", b"1"), ("name-2", b"2")]);
    while let Some(at) = twice.windows(6).position(|window| window == b"name-2") {
        twice[at + 5] = b'1';
    }
    refused(&twice, "", "archive", "duplicate");
}

#[test]
fn archives_past_the_limits() {
    refused(&zip(&[("a", b"1"), ("b", b"2"), ("c", b"3")]), "--max-entries 2", "limit", "2 entries");
    refused(&tar(&[(Regular, "a/b/c/d", "1")]), "--max-entries 2", "limit", "2 entries");
    refused(&zip(&[("a", &noise(1, 2000))]), "--max-bytes 1000", "limit", "1000 bytes");
    let mut small = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut small, &tar(&[(Regular, "a", &"0".repeat(1 << 20))])).unwrap();
    refused(&small.finish().unwrap(), "--max-bytes 100000", "limit", "unpacks to more");
}

#[test]
fn damaged_archives() {
    let whole = zip(&[("a", &noise(1, 5000))]);
    refused(&whole[..3000], "", "archive", "cut short");
    let mut flipped = whole.clone();
    flipped[2000] ^= 1;
    refused(&flipped, "", "archive", "damaged");
    refused(b"", "", "archive", "empty");
    refused(b"<!DOCTYPE html>", "", "archive", "DOCTYPE");
}

#[test]
fn archives_that_disagree_with_their_manifest() {
    let text = manifest("2.17", &[("a", b"1")]);
    let listed = (MANIFEST, text.as_bytes());
    refused(&zip(&[listed, ("a", b"2")]), "", "hash", "a does not have the SHA-256");
    refused(&zip(&[listed, ("b", b"1")]), "", "archive", "not in the archive");
    refused(&zip(&[listed, ("a", b"1"), ("b", b"1")]), "", "archive", "not in the manifest");
    refused(&zip(&[(MANIFEST, b"format = 2")]), "", "archive", "format 2");
    refused(&package(&[("a", b"1")]), &format!("--sha256 {}", "0".repeat(64)), "hash", "pinned hash");
}

#[test]
#[cfg(unix)]
fn a_newer_glibc_is_refused_before_extracting() {
    // Extracting the first entry would fail in another way.
    let archive = zip(&[("../out", b"1"), (MANIFEST, manifest("2.999", &[]).as_bytes())]);
    refused(&archive, "", "incompatible", "needs glibc 2.999, and this machine has 2.");
}

#[test]
fn what_cannot_be_read_is_named_and_not_called_damaged() {
    let mut archive = zip(&[("a", b"1")]);
    let directory = archive.windows(4).position(|window| window == b"PK\x01\x02").unwrap();
    (archive[8], archive[directory + 10]) = (12, 12);
    refused(&archive, "", "archive", "is compressed with bzip2");
    refused(b"BZh91AY&SY", "", "archive", "is compressed with bzip2");
    let records = "22 GNU.sparse.major=1\n28 GNU.sparse.name=data.bin\n";
    let mut sparse = tar(&[(Regular, "pax", records), (Regular, "GNUSparseFile.0/data.bin", "0")]);
    let mut header = tar::Header::from_byte_slice(&sparse[..512]).clone();
    header.set_entry_type(EntryType::XHeader);
    header.set_cksum();
    sparse[..512].copy_from_slice(header.as_bytes());
    refused(&sparse, "", "archive", "data.bin\\\" is a sparse file");
}

#[test]
#[cfg(unix)]
fn what_would_exhaust_memory_is_refused_within_512_mib() {
    let gzip = |bytes: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        std::io::Write::write_all(&mut encoder, bytes).unwrap();
        encoder.finish().unwrap()
    };
    let long = |count| format!("{}more = [{}]", manifest("2.17", &[]), "1,".repeat(count));
    // The end records of a zip64 that claims a hundred million entries.
    let mut crowded = zip(&[("a", b"1")]);
    let (end, count) = (crowded.split_off(crowded.len() - 22), 100_000_000_u64.to_le_bytes());
    let at = (crowded.len() as u64).to_le_bytes();
    crowded.extend([&b"PK\x06\x06\x2c"[..], &[0; 19], &count, &count, &[0; 16], b"PK\x06\x07\0\0\0\0", &at].concat());
    crowded.extend([&b"\x01\0\0\0"[..], &end].concat());
    for (archive, limit) in [
        (gzip(&tar(&[(Regular, MANIFEST, &long(2_000_000))])), "limit of 50000 entries"),
        (gzip(&tar(&[(Regular, MANIFEST, &long(17 << 20))])), "limit of 32 MiB"),
        (crowded, "limit of 50000 entries"),
        // A zstd frame's header, which asks for a window of 2 GiB.
        (b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00".to_vec(), "limit of 256 MiB"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("archive", archive);
        let mut command = sandbox.program("/bin/sh", "-c");
        command.args(["ulimit -v 524288; exec \"$0\" install archive --json", PROGRAM]);
        assert_eq!(Outcome::of(&mut command).fails(limit).json()["kind"], "limit");
    }
}

#[test]
fn an_archives_text_stays_text() {
    const NAME: &str = r#""app\n::error::a\u001b[2J\u202e##[error]""#;
    let (sandbox, text) = (Sandbox::new(), manifest("2.17", &[]));
    sandbox.write("name.zip", zip(&[(MANIFEST, text.replace("'app'", NAME).as_bytes())]));
    sandbox.write(
        "platform.zip",
        zip(&[(MANIFEST, text.replace(&format!("'{}'", ggml_fat_builder::Target::HOST.platform), NAME).as_bytes())]),
    );
    sandbox.run("install name.zip").succeeds();
    for command in ["cache list", "cache verify", "cache prune", "install platform.zip"] {
        let outcome = sandbox.run(command).says(r"app\n::error::a\u{1b}[2J\u{202e}##\[error]");
        assert!(!(outcome.stdout + &outcome.stderr).contains(['\u{1b}', '\u{202e}']));
    }
    refused(&zip(&[("a\n::error::", b"1")]), "", "archive", "control character");
}
