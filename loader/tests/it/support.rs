use ggml_fat_loader::{Loader, Report, Tier};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};
use tempfile::TempDir;

/// The real variants.
pub static BUILT: LazyLock<PathBuf> = LazyLock::new(|| ggml_fat_builder::fresh().unwrap());

pub fn tier(name: &str) -> &'static Tier {
    Tier::named(name).unwrap()
}

pub fn run(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let (stdout, stderr) = (String::from_utf8_lossy(&output.stdout), String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "{command:?}: {}\n{stdout}{stderr}", output.status);
    stdout.into()
}

/// Compiles a file of `tests/c`.
pub fn compile(source: &str, output: &Path, flags: &[&str]) {
    let mut cc = Command::new("cc");
    cc.current_dir(env!("CARGO_MANIFEST_DIR")).args(["-I../builder/sdk", &format!("tests/c/{source}"), "-o"]);
    run(cc.arg(output).args(flags).args(["-ldl", "-lpthread"]));
}

/// Runs `body` in a process of its own, and gives its output there. `test` is the calling test's full name.
pub fn alone(test: &str, variables: &[(&str, &Path)], body: impl FnOnce()) -> Option<String> {
    const CHILD: &str = "LOADER_TEST_CHILD";
    if env::var_os(CHILD).is_some() {
        body();
        return None;
    }
    let mut child = Command::new(env::current_exe().unwrap());
    let output = run(child.args(["--exact", test, "--nocapture"]).env(CHILD, "1").envs(variables.iter().copied()));
    assert!(output.contains("1 passed"), "{output}");
    Some(output)
}

/// A scratch folder of variants.
pub struct Folder(TempDir);

impl Folder {
    /// Copies of these real variants, under a path that is not ASCII.
    pub fn of(tiers: &[&str]) -> Self {
        let folder = Self(TempDir::with_prefix("模型 é ").unwrap());
        for name in tiers {
            fs::copy(BUILT.join(tier(name).file_name()), folder.file(name)).unwrap();
        }
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn file(&self, tier: &str) -> PathBuf {
        self.path().join(format!("libggml-cpu-{tier}.so"))
    }

    /// Adds a stand-in for one of upstream's; see `tests/c/variant.c` for the flags.
    pub fn upstream(self, name: &str, flags: &[&str]) -> Self {
        let score = format!("-DSCORE={}", Tier::named(name).map_or(9999, Tier::score));
        compile("variant.c", &self.file(name), &[&["-shared", "-fPIC", "-w", &score], flags].concat());
        self
    }

    /// Adds a stand-in for one of ours.
    pub fn ours(self, name: &str, flags: &[&str]) -> Self {
        self.upstream(name, &[&[format!("-DTIER=\"{name}\"").as_str()], flags].concat())
    }

    /// A loader whose ceiling is sse42, so that the outcome is the same on every machine.
    pub fn loader(&self) -> Loader {
        Loader::new().dir(self.path()).max("sse42").quiet(true)
    }
}

/// The kind and the text of a tier's verdict.
pub fn verdict(report: &Report, name: &str) -> String {
    let file = report.candidates.iter().find(|file| file.path.ends_with(format!("libggml-cpu-{name}.so"))).unwrap();
    format!("{}: {}", file.verdict.kind(), file.verdict)
}

#[track_caller]
pub fn says(text: impl std::fmt::Display, expected: &str) {
    assert!(text.to_string().contains(expected), "expected {expected:?} in:\n{text}");
}
