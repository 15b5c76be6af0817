//! Runs the examples of the users' pages. Each page is one script, in a folder of its own.
//!
//! | An example's mark | What is done with it |
//! |---|---|
//! | None | It is run, and must succeed |
//! | `real-host` | The same, if [`HOST`] and [`MODEL`] name a llama.cpp and a model to run it on |
//! | `not-run` | It would compile for minutes, or needs something else that is not at hand |
//!
//! On every page and with any mark, the command must also accept the flags that the example gives it.

use crate::PROGRAM;
use crate::page::Page;
use anyhow::{Result, ensure};
use ggml_fat_builder::Builder;
use ggml_fat_support::harness::Test;
use ggml_fat_support::{Run, root, tools};
use std::env;
use std::path::{self, Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// Names an installed llama.cpp with a `bin` folder, such as a conda environment. Only copies of it are switched.
const HOST: &str = "GGML_FAT_MANUAL_HOST";
const MODEL: &str = "GGML_FAT_MANUAL_MODEL";
const MARKS: [&str; 3] = ["", "real-host", "not-run"];

/// Makes every other command do nothing, and has `ggml-fat` only read its arguments.
const READ_FLAGS: &str = r#"
    command_not_found_handle() { :; }
    # It stands for a value that is now empty, and passes for a path, a number or a hash.
    printf -v filler %064d 1
    ggml-fat() {
        local words=()
        while (($#)) && [[ $1 != -- ]]; do words+=("${1:-$filler}"); shift; done
        "$PROGRAM" "${words[@]}" --help >/dev/null 2>>"$HOME/refused"
    }
    cargo() { [[ "$1 $2 $3" != 'run --release --' ]] || ggml-fat "${@:4}"; }
    PATH=$HOME/bin/none
"#;

/// What an example may take for granted, each after the words that show that it does.
const GIVENS: [(&str, &str); 5] = [
    ("examples/", r#"ln -s "$ROOT/examples" ."#),
    ("packaging/", r#"ln -s "$ROOT/packaging" ."#),
    // With one library and no program, the package takes a moment to audit.
    (
        "dist/",
        "mkdir lean; cp ready/libggml-cpu-x64.so lean; echo 'program = false' >lean.toml
         GGML_FAT_PREBUILT=lean ggml-fat pack --config lean.toml --tiers x64 --level 1",
    ),
    // The project's ggml has none of ggml's code, so it gets an empty function for each that our library needs.
    (
        "cmake -B build",
        r#"cp -R "$ROOT/cli/tests/it/small-ggml/." .
           nm --undefined-only ready/libggml-cpu.a | sed -n 's/.* U \(ggml_.*\)/void \1(void) {}/p' >ggml/base.c
           printf '%s\n' 'skip-ggml-check = true' 'level = 1' >fat.toml"#,
    ),
    ("llama-", r#"cp -a "$HOST" host; ln -s "$MODEL" model.gguf; PATH=$HOME/host/bin:$PATH"#),
];

/// A home folder whose `bin` has the command.
fn home() -> Result<TempDir> {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    fs_err::create_dir(home.path().join("bin"))?;
    fs_err::hard_link(PROGRAM, home.path().join("bin/ggml-fat"))?;
    Ok(home)
}

fn bash(home: &Path, flags: &str, script: &str) -> Result<Command> {
    fs_err::write(home.join("script"), script)?;
    let path = env::var_os("PATH").unwrap_or_default();
    let path = env::join_paths([home.join("bin")].into_iter().chain(env::split_paths(&path)))?;
    let mut command = Command::new("bash");
    command.env_clear().env("PATH", path).env("HOME", home).env("ROOT", root()).env("PROGRAM", PROGRAM);
    command.current_dir(home).args(flags.split_whitespace()).arg("script");
    Ok(command)
}

fn named_by(variable: &str) -> Option<PathBuf> {
    path::absolute(env::var_os(variable)?).ok()
}

fn runs(script: &str) -> Result<()> {
    let (home, builder) = (home()?, Builder::new().quiet(true));
    let ready = home.path().join("ready");
    builder.stage(&ready)?;
    builder.stage_stand_in(&ready)?;
    builder.stage_linkable(&ready)?;
    let givens: Vec<_> = GIVENS.iter().filter(|(words, _)| script.contains(words)).map(|given| given.1).collect();
    let mut command = bash(home.path(), "-eux -o pipefail", &format!("{}\n{script}", givens.join("\n")))?;
    command.env("GGML_FAT_PREBUILT", ready);
    command.envs(named_by(HOST).map(|host| ("HOST", host))).envs(named_by(MODEL).map(|model| ("MODEL", model)));
    command.passes().map(drop)
}

/// What the command says against the arguments that a script gives it.
fn refusals(script: &str) -> Result<String> {
    let home = home()?;
    fs_err::write(home.path().join("refused"), "")?;
    bash(home.path(), "", &format!("{READ_FLAGS}{script}\ntrue"))?.passes()?;
    Ok(fs_err::read_to_string(home.path().join("refused"))?)
}

fn every_flag_exists() -> Result<()> {
    for planted in ["ggml-fat use app --undue", "x=$(ggml-fat cmak)", "cargo run --release -- pack --tier x64"] {
        ensure!(!refusals(planted)?.is_empty(), "`{planted}` was not refused");
    }
    for page in Page::all()? {
        for example in &page.examples {
            ensure!(MARKS.contains(&example.mark.as_str()), "{} has the unknown mark {}", page.name(), example.mark);
            let refusals = refusals(&example.commands)?;
            ensure!(refusals.is_empty(), "{} has this example:\n{}{refusals}", page.name(), example.commands);
        }
    }
    Ok(())
}

pub fn tests() -> Result<Vec<Test>> {
    let has_host = named_by(HOST).is_some() && named_by(MODEL).is_some();
    let mut tests = vec![Test::new("flags", every_flag_exists)];
    for page in Page::for_users()? {
        for (mark, group, can_run) in [("", "examples", true), ("real-host", "real-host", has_host)] {
            let script = page.script(mark);
            if script.is_empty() {
                continue;
            }
            let needs = |tool: &&str| script.contains(&format!("{tool} -"));
            let missing = ["cmake", "pkg-config"].into_iter().filter(needs).find(|tool| !tools::installed(tool));
            let test = Test::new(format!("{group}::{}", page.name()), move || runs(&script));
            let test = test.skip_unless(missing.is_none(), format!("{} is not installed", missing.unwrap_or_default()));
            tests.push(test.skip_unless(can_run, format!("it needs {HOST} and {MODEL}")));
        }
    }
    Ok(tests)
}
