//! Every formatter and linter.

use crate::{compiler, seams};
use anyhow::{Result, ensure};
use ggml_fat_lanes::sources;
use ggml_fat_support::{debian, files, root, tools, work};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;
use xshell::{Shell, cmd};

/// The Python that was written before annotations were asked for.
const OLDER_PYTHON: &[&str] = &["benchmarks/model.py", "benchmarks/models.py"];

pub fn run(sh: &Shell) -> Result<()> {
    debian::need(&["shellcheck"])?;
    compiler::prepare()?;
    let files = checked_files()?;

    cmd!(sh, "cargo fmt --all --check").run()?;
    // The examples are no members of the workspace.
    let examples = files.iter().filter(|file| file.starts_with("examples") && has_extension(file, "rs"));
    cmd!(sh, "rustfmt --edition 2024 --check {examples...}").run()?;
    let scripts = files.iter().filter(|file| has_extension(file, "sh") || starts_with_interpreter(file, "sh"));
    cmd!(sh, "shellcheck --external-sources {scripts...}").run()?;
    python(sh, &files)?;
    seams::check(&files)?;
    match tools::conda("actionlint", &["actionlint"]) {
        Ok(prefix) => {
            let workflows = sh.read_dir(".github/workflows")?;
            cmd!(sh, "{prefix}/bin/actionlint {workflows...}").quiet().run()?;
        }
        Err(cause) => eprintln!("skipped: {cause:#}"),
    }
    // A published crate can include no file from outside its folder.
    for copy in files.iter().filter(|file| file.ends_with("LICENSE")) {
        ensure!(sh.read_file(copy)? == sh.read_file("LICENSE")?, "{} differs from LICENSE", copy.display());
    }
    Ok(cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?)
}

/// Each file's path from the checkout's root.
fn checked_files() -> Result<Vec<PathBuf>> {
    let (root, mut found) = (root(), Vec::new());
    for name in sources()?.iter().map(String::as_str).chain([".ci", "examples"]) {
        let walk = WalkDir::new(root.join(name)).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.file_name() != "target" && entry.file_name() != "node_modules") {
            let entry = entry?;
            if entry.file_type().is_file() {
                found.push(entry.path().strip_prefix(&root)?.into());
            }
        }
    }
    Ok(found)
}

fn has_extension(file: &Path, extension: &str) -> bool {
    file.extension().is_some_and(|it| it == extension)
}

fn starts_with_interpreter(file: &Path, ending: &str) -> bool {
    let text = fs_err::read_to_string(root().join(file)).unwrap_or_default();
    text.lines().next().is_some_and(|line| line.starts_with("#!") && line.ends_with(ending))
}

fn python(sh: &Shell, files: &[PathBuf]) -> Result<()> {
    let (bin, work) = (tools::python("lint", &["ruff==0.17.8", "mypy==2.5.0"])?.join("bin"), work());
    let python = files.iter().filter(|file| has_extension(file, "py") || starts_with_interpreter(file, "python3"));
    cmd!(sh, "{bin}/ruff check --no-cache --line-length 120").args(python.clone()).quiet().run()?;
    for file in python.filter(|file| !OLDER_PYTHON.iter().any(|older| *file == Path::new(older))) {
        if files::name(file).starts_with("test_") {
            cmd!(sh, "{bin}/python -B {file}").quiet().run()?;
        } else {
            // One at a time, since scripts in different folders may share a name.
            cmd!(sh, "{bin}/mypy --cache-dir {work}/mypy --no-error-summary --disallow-untyped-defs {file}")
                .arg("--ignore-missing-imports")
                .quiet()
                .run()?;
        }
    }
    Ok(())
}
