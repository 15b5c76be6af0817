//! What actionlint does not know of the workflows and the actions.

use anyhow::{Context, Result, ensure};
use ggml_fat_support::files::{self, Scratch};
use ggml_fat_support::harness::{self, Test};
use ggml_fat_support::{Run, VERSION, root, tools};
use std::env::consts::ARCH;
use std::process::ExitCode;
use xshell::{Shell, cmd};
use yaml_rust2::{Yaml, YamlLoader};

/// The first major version of each action that does not need Node 20. Composite actions need none.
const OLDEST: [(&str, u32); 9] = [
    ("actions/attest-build-provenance", 3),
    ("actions/cache", 5),
    ("actions/checkout", 5),
    ("actions/download-artifact", 7),
    ("actions/setup-node", 5),
    ("actions/upload-artifact", 6),
    ("dtolnay/rust-toolchain", 0),
    ("mamba-org/setup-micromamba", 3),
    ("pypa/gh-action-pypi-publish", 0),
];

macro_rules! test {
    ($name:ident) => {
        Test::new(stringify!($name), $name)
    };
}

fn main() -> ExitCode {
    let has = |programs: &[&str]| cfg!(unix) && programs.iter().all(|program| tools::installed(program));
    harness::run([
        test!(no_action_needs_node_20),
        test!(zstd_is_there_before_a_cache_is_restored),
        test!(a_private_repository_releases_with_no_attestation),
        test!(every_task_that_a_workflow_calls_exists_and_every_suite_runs_weekly),
        test!(the_inputs_reach_the_packer_as_they_are).skip_unless(has(&["bash"]), "it needs bash"),
        test!(a_downloaded_packer_must_have_the_releases_hash_and_gets_the_key)
            .skip_unless(has(&["bash", "cmake", "curl", "g++", "make"]), "it needs bash, cmake, curl, g++ and make"),
    ])
}

fn load(name: &str) -> Result<Yaml> {
    Ok(YamlLoader::load_from_str(&fs_err::read_to_string(root().join(".github").join(name))?)?.remove(0))
}

fn text<'a>(step: &'a Yaml, key: &str) -> &'a str {
    step[key].as_str().unwrap_or_default()
}

fn steps(job: &Yaml) -> Vec<Yaml> {
    job["steps"].as_vec().cloned().unwrap_or_default()
}

/// The steps of every job and every action, each list with its file's name.
fn step_lists() -> Result<Vec<(String, Vec<Yaml>)>> {
    let mut lists = Vec::new();
    for name in files::hashes(root().join(".github"))?.into_keys() {
        let document = load(&name)?;
        let jobs = document["jobs"].as_hash().map_or(vec![&document["runs"]], |jobs| jobs.values().collect());
        lists.extend(jobs.into_iter().map(|job| (name.clone(), steps(job))));
    }
    Ok(lists)
}

fn no_action_needs_node_20() -> Result<()> {
    for (file, steps) in step_lists()? {
        for (action, version) in steps.iter().filter_map(|step| text(step, "uses").split_once('@')) {
            let major = version.split(|it: char| !it.is_ascii_digit()).find_map(|it| it.parse().ok());
            let (_, oldest) = OLDEST.iter().find(|row| row.0 == action).with_context(|| format!("{action} is new"))?;
            ensure!(major >= Some(*oldest), "{action} in {file} needs Node 20");
        }
    }
    Ok(())
}

fn zstd_is_there_before_a_cache_is_restored() -> Result<()> {
    for (file, steps) in step_lists()? {
        if let Some(at) = steps.iter().position(|step| text(step, "uses").starts_with("actions/cache")) {
            ensure!(steps[..at].iter().any(|step| text(step, "run").contains("zstd")), "{file} lacks zstd");
        }
    }
    Ok(())
}

fn a_private_repository_releases_with_no_attestation() -> Result<()> {
    let steps = steps(&load("workflows/release.yml")?["jobs"]["publish"]);
    let attest = steps.iter().find(|step| text(step, "uses").contains("attest")).context("nothing attests")?;
    ensure!(text(attest, "continue-on-error").contains("repository.private"));
    Ok(())
}

fn every_task_that_a_workflow_calls_exists_and_every_suite_runs_weekly() -> Result<()> {
    let (sh, xtask) = (Shell::new()?, env!("CARGO_BIN_EXE_xtask"));
    let weekly = load("workflows/weekly.yml")?["jobs"]["weekly"]["strategy"]["matrix"]["include"].clone();
    let weekly: Vec<_> = weekly.into_iter().map(|job| text(&job, "script").to_owned()).collect();
    let runs = step_lists()?.into_iter().flat_map(|(_, steps)| steps).map(|step| text(&step, "run").to_owned());
    for script in runs.chain(weekly.clone()) {
        for task in script.split("xtask ").skip(1).filter_map(|rest| rest.split_whitespace().next()) {
            cmd!(sh, "{xtask} help {task}").passes()?;
        }
    }
    let refusal = cmd!(sh, "{xtask} suite none").fails()?.stderr;
    let suites = refusal.split_once("possible values: ").and_then(|(_, rest)| rest.split(']').next());
    for suite in suites.context("xtask lists no suites")?.split(", ") {
        ensure!(weekly.iter().any(|script| script.contains(&format!("suite {suite}"))), "{suite} never runs");
    }
    Ok(())
}

/// Runs the pack action's script on a packer that only records its arguments.
fn pack_arguments(inputs: &[(&str, &str)]) -> Result<Vec<String>> {
    let (sh, scratch, action) = (Shell::new()?, Scratch::new()?, load("actions/pack/action.yml")?);
    let step = steps(&action["runs"]).pop().context("the action has no step")?;
    for (variable, value) in step["env"].as_hash().context("its step has no variables")? {
        let input = value.as_str().and_then(|it| it.strip_prefix("${{ inputs.")?.strip_suffix(" }}"));
        if let (Some(variable), Some(input)) = (variable.as_str(), input) {
            let given = inputs.iter().find(|(name, _)| *name == input);
            sh.set_var(variable, given.map_or(text(&action["inputs"][input], "default"), |it| it.1));
        }
    }
    sh.change_dir(&*scratch);
    sh.set_var("GITHUB_ACTION_PATH", sh.create_dir("a/b/c")?);
    sh.set_var("GITHUB_OUTPUT", "output");
    sh.write_file("ci/text", "#!/bin/sh\nprintf '%s\\n' \"$@\" >arguments\n")?;
    // A file that this process wrote may still be open in another test's child, and could then not be run.
    cmd!(sh, "install ci/text ci/pack-app").passes()?;
    cmd!(sh, "bash -euc").arg(text(&step, "run")).passes()?;
    Ok(sh.read_file("arguments")?.lines().map(String::from).collect())
}

fn the_inputs_reach_the_packer_as_they_are() -> Result<()> {
    assert_eq!(pack_arguments(&[])?, ["--out=dist"]);
    let inputs = [("from", "a b.zip"), ("system-libraries", "x*\ny, z\n"), ("accept-missing", "$(A)")];
    let wanted = ["--out=dist", "--from=a b.zip", "--accept-missing=$(A)", "--system-library=x*,y,z"];
    assert_eq!(pack_arguments(&inputs)?, wanted);
    Ok(())
}

fn a_downloaded_packer_must_have_the_releases_hash_and_gets_the_key() -> Result<()> {
    let (sh, releases, name) = (Shell::new()?, Scratch::new()?, format!("ggml-fat-{VERSION}-linux-{ARCH}"));
    let packer = "#!/bin/sh\necho \"$1 $2 $3 $(cat \"$4\")\"\n";
    sh.change_dir(releases.join(format!("v{VERSION}")));
    sh.write_file(&name, packer)?;
    sh.write_file("SHA256SUMS", format!("{}  {name}\n", files::sha256_of(packer)))?;
    sh.set_var("GGML_FAT_RELEASES", format!("file://{}", releases.display()));
    sh.set_var("GGML_FAT_SIGN_KEY", "secret");
    let pack = || sh.cmd(root().join("ci/pack-app")).arg("--json").env_remove("GGML_FAT_DOWNLOAD_URL");

    assert_eq!(pack().passes()?.stdout, "pack --json --sign-key secret\n");
    pack().env("GGML_FAT_SHA256", "0".repeat(64)).fails()?.says("has the SHA-256")?;
    sh.write_file(&name, "#!/bin/sh\necho forged\n")?;
    assert_eq!(pack().fails()?.stdout, "");
    Ok(())
}
