//! `ggml-fat ops` and `ggml-fat export-ops`.

mod case_files;
mod export;
mod faults;
mod reports;
mod suite;

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

static VARIANTS: LazyLock<PathBuf> = LazyLock::new(|| ggml_fat_builder::fresh().unwrap());

/// A folder whose x64 variant is `planted.rs`.
static PLANTED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("planted");
    std::fs::create_dir_all(&folder).unwrap();
    let mut rustc = Command::new(Path::new(env!("CARGO")).with_file_name("rustc"));
    rustc.args(["--edition=2024", "--crate-type=cdylib", "-Cstrip=debuginfo", "tests/it/ops/planted.rs", "-o"]);
    rustc.arg(folder.join("libggml-cpu-x64.so")).env("REAL_VARIANT", VARIANTS.join("libggml-cpu-x64.so"));
    assert!(rustc.status().unwrap().success());
    folder
});

/// A folder to run commands in, which also holds their cache.
struct Scratch(tempfile::TempDir);

#[derive(Debug)]
struct Outcome {
    code: i32,
    out: String,
    err: String,
}

impl Scratch {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs a shell command, with `ggml-fat` on the path and the real variants in `$REAL`.
    fn sh(&self, line: &str) -> Outcome {
        let programs = Path::new(env!("CARGO_BIN_EXE_ggml-fat")).parent().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", line]).current_dir(&self.0).env("XDG_CACHE_HOME", self.path("cache"));
        shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        shell.env("REAL", &*VARIANTS).env_remove("GGML_FAT_JOBS");
        if line.contains("$PLANTED") {
            shell.env("PLANTED", &*PLANTED);
        }
        let output = shell.output().unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Outcome { code: output.status.code().unwrap(), out, err }
    }

    /// `ggml-fat ops` on the real x64 variant.
    fn ops(&self, flags: &str) -> Outcome {
        self.sh(&format!(r#"ggml-fat ops --dir "$REAL" -b x64 {flags}"#))
    }

    fn planted(&self, flags: &str) -> Outcome {
        self.sh(&format!(r#"ggml-fat ops --dir "$PLANTED" {flags}"#))
    }

    /// Writes `cases.txt`, with a case for each size.
    fn cases(&self, sizes: &[usize]) {
        let lines: Vec<_> = sizes.iter().map(|n| format!("SQR dst=f32:{n} src0=f32:{n}\n")).collect();
        self.write("cases.txt", format!("ggml-fat-ops 1\n{}", lines.concat()));
    }
}

impl Outcome {
    /// Checks the exit status, and that each text is somewhere in the output.
    #[track_caller]
    fn expect(self, code: i32, texts: &[&str]) -> Self {
        let missing: Vec<_> =
            texts.iter().filter(|text| !self.out.contains(*text) && !self.err.contains(*text)).collect();
        assert!(
            self.code == code && missing.is_empty(),
            "status {}, no {missing:?} in\n{}{}",
            self.code,
            self.out,
            self.err
        );
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }

    /// One member of each of the first library's results.
    fn column(&self, name: &str) -> Vec<Value> {
        self.json()["backends"][0]["results"].as_array().unwrap().iter().map(|row| row[name].clone()).collect()
    }
}
