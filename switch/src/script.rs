//! What an interpreter or a script stands for: the program that it wraps, or the packages that it may load.

use crate::target::on_path;
use ggml_fat_platform::names;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub(crate) const CONDA_MARKER: &str = "conda-meta";
const NODE_MODULES: &str = "node_modules";
/// A wrapper is short.
const MAX_WRAPPER_BYTES: u64 = 64 << 10;

/// The programs that a wrapper may start: the one that Nix has hidden beside it, and those that a shell script names,
/// the last first. Nothing is run, so a path that starts with a variable is taken to start at the script's folder.
pub(crate) fn wrapped_by(wrapper: &Path) -> Vec<PathBuf> {
    let (folder, name) = (wrapper.with_file_name(""), wrapper.file_name().unwrap_or_default());
    let mut text = Vec::new();
    if interpreter_of(wrapper).is_some_and(|shell| shell.to_string_lossy().ends_with("sh")) {
        File::open(wrapper).and_then(|file| file.take(MAX_WRAPPER_BYTES).read_to_end(&mut text)).ok();
    }
    let text = String::from_utf8_lossy(&text);
    let lines = text.lines().rev().filter(|line| !line.trim_start().starts_with('#'));
    let words = lines.flat_map(|line| {
        line.split(['"', '\'']).flat_map(|part| [part].into_iter().chain(part.split([' ', '\t', '='])))
    });
    let paths = words.filter_map(|word| word.split_once('/').map(|(_, rest)| (word, rest)));
    let named = paths.flat_map(|(word, rest)| [folder.join(word), folder.join(rest)]);
    let all = [folder.join(format!(".{}-wrapped", name.display()))].into_iter().chain(named);
    let is_program =
        |path: &PathBuf| path != wrapper && crate::search::stem(path).is_empty() && which::which(path).is_ok();
    all.filter_map(|path| path.canonicalize().ok()).filter(is_program).collect()
}

/// The folders of the packages that an interpreter or a script may load; none for any other program.
pub(crate) fn environment(program: &Path) -> Vec<PathBuf> {
    let real = program.canonicalize().unwrap_or_default();
    let script = interpreter_of(program);
    if let Some(modules) = real.ancestors().find(|folder| folder.ends_with(NODE_MODULES)).filter(|_| script.is_some()) {
        // pnpm keeps a package's own dependencies further out, in the project's folder of this name.
        return vec![
            modules.ancestors().filter(|folder| folder.ends_with(NODE_MODULES)).last().unwrap_or(modules).into(),
        ];
    }
    let interpreter = script.as_deref().unwrap_or(program);
    let name = interpreter.file_name().unwrap_or_default().to_string_lossy();
    if name == names::program("node") {
        let start = if script.is_some() { real } else { std::env::current_dir().unwrap_or_default() };
        return Vec::from_iter(start.ancestors().map(|folder| folder.join(NODE_MODULES)).find(|found| found.is_dir()));
    }
    let is_python = name.starts_with("python");
    // A virtual environment's interpreter is a link out of it, so links are not followed here.
    let prefixes = [interpreter, program].into_iter().filter_map(|path| path.ancestors().nth(2));
    let mut prefixes = prefixes.filter(|_| is_python || script.is_some());
    match prefixes.find(|prefix| prefix.join("pyvenv.cfg").is_file() || prefix.join(CONDA_MARKER).is_dir()) {
        Some(prefix) => vec![prefix.into()],
        None if is_python => site_packages(interpreter),
        None if script.is_some() && is_python_named(program) => site_packages(program),
        None => Vec::new(),
    }
}

/// A version manager's `python` is a shell script.
fn is_python_named(program: &Path) -> bool {
    program.file_name().is_some_and(|name| name.to_string_lossy().starts_with("python"))
}

/// The program that a script's first line names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut line = String::new();
    BufReader::new(File::open(script.is_file().then_some(script)?).ok()?.take(1024)).read_line(&mut line).ok()?;
    let mut words = line.strip_prefix("#!")?.split_whitespace().filter(|word| !word.starts_with('-')).map(Path::new);
    let first = words.next()?;
    if first.ends_with("env") {
        words.next().map(|name| on_path(name).unwrap_or(name.into()))
    } else {
        Some(first.into())
    }
}

fn site_packages(python: &Path) -> Vec<PathBuf> {
    const ASK: &str = "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep='\\n')";
    let answer = Command::new(python).args(["-c", ASK]).stdin(Stdio::null()).output().map(|output| output.stdout);
    String::from_utf8_lossy(&answer.unwrap_or_default()).lines().map(PathBuf::from).collect()
}
