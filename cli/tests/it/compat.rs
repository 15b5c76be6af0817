//! What the last release stored opens whole. The suite `compat` has that release write the files.

use crate::fixture::{MANIFEST, Outcome, Sandbox, names, variants};
use ggml_fat_packaging::Format;
use serde_json::Value;
use std::{env, fs};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored");

/// A sandbox that holds a copy of the files.
fn stored() -> Sandbox {
    let (sandbox, folder) = (Sandbox::new(), env::var_os("GGML_FAT_STORED").unwrap_or(FIXTURES.into()));
    for entry in fs::read_dir(folder).unwrap().flatten() {
        fs::copy(entry.path(), sandbox.path(entry.file_name())).unwrap();
    }
    sandbox
}

fn read(sandbox: &Sandbox, name: &str) -> String {
    fs::read_to_string(sandbox.path(name)).unwrap()
}

#[test]
fn its_archives_hashes_and_signatures() {
    let sandbox = stored();
    for format in Format::ALL {
        let folder = sandbox.run(&format!("install app-1.0.{format} --key release.pub")).path();
        assert_eq!(names(&folder).len(), 7);
        assert_eq!(fs::read(folder.join("doc/terms")).unwrap(), b"terms\n");
        sandbox.run(&format!("audit --strict app-1.0.{format}")).succeeds().says("x64, sse42, piledriver");
    }
}

#[test]
fn its_cache() {
    let sandbox = stored();
    let archive = flate2::read::GzDecoder::new(fs::File::open(sandbox.path("cache.tar.gz")).unwrap());
    tar::Archive::new(archive).unpack(sandbox.path("")).unwrap();
    let describe = |packages: &[Value]| {
        let describe =
            |package: &Value| ["id", "name", "sha256", "bytes", "pinned"].map(|key| package[key].to_string());
        packages.iter().map(describe).collect::<std::collections::BTreeSet<_>>()
    };
    let before: Value = serde_json::from_str(&read(&sandbox, "cache.json")).unwrap();
    assert_eq!(sandbox.installed().len(), 3);
    assert_eq!(describe(&sandbox.installed()), describe(before["packages"].as_array().unwrap()));
    sandbox.run("cache verify").succeeds();

    // The signature is remembered too, since it cannot be fetched.
    let by_url = format!("{} --offline --key release.pub", read(&sandbox, "url"));
    for source in [&by_url, "app-1.0.tar.gz", "app-1.0.tar.xz --only-best"] {
        let outcome = Outcome::of(sandbox.command(&format!("install --json {source}")).env("GGML_CPU_MAX", "x64"));
        assert_eq!(outcome.succeeds().json()["extracted"], false, "{source}");
    }
}

#[test]
fn its_config_packs_the_same_package() {
    let sandbox = stored();
    let again = Outcome::of(sandbox.command("pack").env("GGML_FAT_PREBUILT", sandbox.path(""))).path();
    let manifest = |archive: &str| {
        let text = fs::read_to_string(sandbox.run(&format!("install {archive}")).path().join(MANIFEST)).unwrap();
        text.lines().filter(|line| !line.starts_with("packer")).collect::<Vec<_>>().join("\n")
    };
    assert_eq!(manifest(again.to_str().unwrap()), manifest("app-1.0.zip"));
}

#[test]
fn its_case_files() {
    let sandbox = stored();
    for (file, flags) in [("cases.ops", ""), ("cases.txt", "--format upstream")] {
        sandbox.run(&format!("export-ops --test-file {file} -o again --ggml-version 0.27 {flags}")).succeeds();
        assert_eq!(read(&sandbox, "again"), read(&sandbox, file));
        let flags = format!("ops -b x64 --no-cache --ggml-version 0.27 --output json --test-file {file} --dir");
        let report = Outcome::of(sandbox.command(&flags).arg(variants())).succeeds().stdout;
        let report: Value = serde_json::from_str(&report).unwrap();
        let results = report["backends"][0]["results"].as_array().unwrap();
        assert_eq!(results.iter().filter(|result| result["status"] == "passed").count(), 3, "{report}");
    }
}
