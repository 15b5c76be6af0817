//! A folder to work in, the program to run there, and small archives and libraries to give it.

use ggml_fat_packaging::Sha256;
use serde_json::Value;
use std::fs;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_ggml-fat");
pub const MANIFEST: &str = "ggml-fat-manifest.toml";

/// The real variants.
pub fn variants() -> &'static Path {
    static FOLDER: OnceLock<PathBuf> = OnceLock::new();
    FOLDER.get_or_init(|| ggml_fat_builder::fresh().unwrap())
}

pub struct Sandbox(tempfile::TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stdout.contains(words) || self.stderr.contains(words), "no {words:?} in {self:#?}");
        self
    }

    #[track_caller]
    pub fn fails(self, words: &str) -> Self {
        assert_eq!(self.code, Some(1), "{}{}", self.stdout, self.stderr);
        self.says(words)
    }

    /// The one path that was printed.
    #[track_caller]
    pub fn path(self) -> PathBuf {
        let stdout = self.succeeds().stdout;
        assert_eq!(stdout.lines().count(), 1, "{stdout}");
        stdout.trim_end().into()
    }

    /// The last line of stdout.
    pub fn json(&self) -> Value {
        serde_json::from_str(self.stdout.lines().last().unwrap_or(&self.stderr)).unwrap()
    }
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::Builder::new().prefix("sändbox ").tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// A program with its own cache, and none of the caller's proxies or overrides.
    pub fn program(&self, program: impl AsRef<Path>, args: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .env_clear()
            .envs(["PATH", "SystemRoot"].iter().filter_map(|name| Some((name, std::env::var_os(name)?))));
        command.env("XDG_STATE_HOME", self.path("state")).env("XDG_CONFIG_HOME", self.path("config"));
        command.env("GGML_FAT_CACHE", self.path("cache")).current_dir(self.path("")).args(args.split_whitespace());
        command
    }

    pub fn command(&self, args: &str) -> Command {
        self.program(PROGRAM, args)
    }

    pub fn run(&self, args: &str) -> Outcome {
        Outcome::of(&mut self.command(args))
    }

    /// Compiles C into a program, or a library if the name has `.so`.
    pub fn cc(&self, name: &str, source: &str, flags: &str) -> PathBuf {
        let (source, output) = (self.write("source.c", source), self.write(name, ""));
        let mut command = self.program("cc", "-O1 -fPIC -Wl,--no-as-needed");
        command.args(name.contains(".so").then_some("-shared")).arg(source).arg("-o").arg(&output);
        Outcome::of(command.args(flags.split_whitespace())).succeeds();
        output
    }

    /// The packages that count as installed.
    pub fn installed(&self) -> Vec<Value> {
        self.run("cache list --json").succeeds().json()["packages"].as_array().unwrap().clone()
    }
}

/// The names in a folder, sorted; none if it is not there.
pub fn names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn mode(path: &Path) -> u32 {
    ggml_fat_platform::files::mode(&fs::metadata(path).unwrap())
}

/// Bytes that do not compress.
pub fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..length).map(|_| random.u8(..)).collect()
}

/// A zip with no execute bits. Content that starts with `-> ` makes a link.
pub fn zip(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let options = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for &(name, content) in entries {
        if let Some(target) = content.strip_prefix(b"-> ") {
            zip.add_symlink(name, str::from_utf8(target).unwrap(), options).unwrap();
        } else {
            zip.start_file(name, options).unwrap();
            zip.write_all(content).unwrap();
        }
    }
    zip.finish().unwrap().into_inner()
}

/// A manifest in which every file is a program.
pub fn manifest(glibc: &str, files: &[(&str, &[u8])]) -> String {
    let platform = ggml_fat_builder::Target::HOST.platform;
    let head = format!(
        "format = 1\nname = 'app'\nversion = '1'\nplatform = '{platform}'\nflavour = 'cpu'\npacker = '0'\nglibc = '{glibc}'\n"
    );
    files.iter().fold(head, |text, (path, content)| {
        let (size, hash) = (content.len(), Sha256::of(content));
        format!("{text}[[file]]\npath = '{path}'\nsize = {size}\nmode = '755'\nsha256 = '{hash}'\n")
    })
}

/// A zip of the files and their manifest.
pub fn package(files: &[(&str, &[u8])]) -> Vec<u8> {
    zip(&[files, &[(MANIFEST, manifest("2.17", files).as_bytes())]].concat())
}

/// Writes `NAME.key` and `NAME.pub`, and returns the secret key.
pub fn key_pair(sandbox: &Sandbox, name: &str) -> minisign::SecretKey {
    let pair = minisign::KeyPair::generate_unencrypted_keypair().unwrap();
    sandbox.write(&format!("{name}.pub"), pair.pk.to_box().unwrap().into_string());
    sandbox.write(&format!("{name}.key"), pair.sk.to_box(None).unwrap().into_string());
    pair.sk
}
