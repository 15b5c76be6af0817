//! What happens to a switch later: copies, upgrades and uninstalling.

use crate::install::{CONDA_FORGE, Install, LLAMA, OLLAMA, PYWHISPERCPP, WHISPER, knows_paris, link_copy};
use anyhow::{Context, Result, ensure};
use ggml_fat_hosts::{command, release, shell, words};
use ggml_fat_support::{Run, Unavailable, files};
use serde_json::Value;
use std::path::Path;

/// The rows of `status`, for a target or for the usual places.
fn rows(install: &Install, target: Option<&Path>) -> Result<Vec<Value>> {
    let report: Value = serde_json::from_str(&install.fat(&["status", "--json"]).args(target).passes()?.stdout)?;
    report["programs"].as_array().cloned().context("status lists no programs")
}

fn is(state: &str, install: &Install, target: &Path) -> Result<()> {
    let rows = rows(install, Some(target))?;
    ensure!(rows.len() == 1 && rows[0]["state"] == state, "{} is not {state}: {rows:#?}", target.display());
    Ok(())
}

pub fn a_copy_without_the_dot_files_runs_and_is_left_alone() -> Result<()> {
    let mut install = Install::of(LLAMA)?;
    install.switch(&install.tree)?;
    let copy = install.scratch.join("copy");
    for folder in ["bin", "lib"] {
        let to = files::fresh_folder(copy.join(folder))?;
        let visible = files::list(install.path(folder))?.into_iter().filter(|path| !files::name(path).starts_with('.'));
        command!("cp --archive --link {visible...} {to}").passes()?;
    }
    install.tree = copy;
    for _ in 0..2 {
        knows_paris(&words![install.path("bin/llama-completion")])?;
        install.refuses("has no original", install.fat(&["use", "--undo"]).arg(&install.tree))?;
        install.switch(&install.tree)?;
    }
    Ok(())
}

/// conda's ggml is linked with its CPU backend, and Node's loads it.
pub fn what_the_last_release_switched_is_upgraded_and_undone() -> Result<()> {
    let earlier = release::built()?;
    for make in [|| Install::of(LLAMA), Install::node] {
        let install = make()?;
        let (tree, before) = (&install.tree, install.state()?);
        for upgrades in [false, true] {
            command!("{earlier}/ggml-fat use {tree}").env("GGML_FAT_PREBUILT", &earlier).passes()?;
            is("switched", &install, tree)?;
            if upgrades {
                install.switch(tree)?.says("updated")?;
                let left = command!("find {tree} -path '*/.ggml-fat/variants'").passes()?.stdout;
                ensure!(left.is_empty(), "the old variants are still in {left}");
            }
            install.undo(tree)?;
            install.is_as(&before)?;
        }
    }
    Ok(())
}

pub fn conda_switches_again_after_a_reinstall() -> Result<()> {
    let install = Install::empty()?;
    let tree = &install.tree;
    LLAMA.install_at(tree)?;
    let said = install.switch(tree)?;
    let hook = files::find(install.path("etc/conda/activate.d"), "ggml-fat-", ".sh")?;
    said.says(&hook.to_string_lossy())?.says("BLAS:")?.says("turned off")?;
    install.switch(tree)?.says("Nothing was left to do")?;

    command!("micromamba install --prefix {tree} {CONDA_FORGE...} --force-reinstall 'llama.cpp=*=cpu*'").passes()?;
    is("undone", &install, tree)?;
    install
        .fat(&["probe"])
        .arg(tree)
        .passes()?
        .says("undone by an upgrade")?
        .says(&format!("ggml-fat use {}", tree.display()))?;
    knows_paris(&words!["micromamba", "run", "--prefix", tree, "llama-completion"])?;
    is("switched", &install, tree)?;

    command!("micromamba remove --quiet --yes --prefix {tree} --force llama.cpp").passes()?;
    is("uninstalled", &install, tree)?;
    install.undo(tree)?;
    Install::has_nothing_of_ours(tree)
}

pub fn pip_switches_again_after_a_reinstall() -> Result<()> {
    const FEATURES: &str = "import _pywhispercpp as it; print(it.whisper_print_system_info())";
    let install = Install::empty()?;
    let tree = &install.tree;
    let pip = |words: &str| command!("{tree}/bin/pip --quiet").args(words.split(' ')).arg("pywhispercpp").passes();
    let features = || command!("{tree}/bin/python -c {FEATURES}").passes();
    PYWHISPERCPP.install_at(tree)?;
    install.switch(tree)?;
    pip("install --force-reinstall --no-deps")?;
    is("undone", &install, tree)?;
    features()?.says("GGML_FAT")?;

    // Python also starts while the package is away.
    pip("uninstall --yes")?;
    is("uninstalled", &install, tree)?;
    pip("install")?;
    features()?.says("GGML_FAT")?;
    install.undo(tree)?;
    ensure!(!features()?.stdout.contains("GGML_FAT"), "ours still computes");
    Install::has_nothing_of_ours(&install.scratch)
}

/// ollama's installer deletes its folder of libraries. No systemd takes part: the drop-in's command is run as it would be.
pub fn a_service_switches_again_after_an_upgrade() -> Result<()> {
    let install = Install::of(OLLAMA)?;
    let (program, units) = (install.path("bin/ollama"), install.scratch.join("config/systemd/user"));
    shell().write_file(units.join("ollama.service"), format!("[Service]\nExecStart={} serve\n", program.display()))?;
    install.switch(&program)?.says("before ollama.service starts")?;
    files::remove(install.path("lib/ollama"))?;
    link_copy(&OLLAMA.cached()?.join("lib/ollama"), &install.path("lib"))?;
    is("undone", &install, &program)?;

    let drop_in = fs_err::read_to_string(files::find(units.join("ollama.service.d"), "", ".conf")?)?;
    let quoted = drop_in.lines().find_map(|line| line.strip_prefix("ExecStartPre=\"-")).context("it has no command")?;
    command!("xargs env").stdin(format!("\"{quoted}")).run()?;
    is("switched", &install, &program)?;
    install.undo(&program)?;
    ensure!(files::list(&units)? == [units.join("ollama.service")], "the drop-in was left");
    Ok(())
}

/// They lie in the usual places of a home of their own.
pub fn status_finds_five_installs_and_use_switches_them_all() -> Result<()> {
    let mut install = Install::node()?;
    let home = install.scratch.join("home");
    for folder in ["miniforge3/envs", ".virtualenvs", ".npm-global/lib", ".local/bin", "apps"] {
        fs_err::create_dir_all(home.join(folder))?;
    }
    fs_err::rename(install.path("node_modules"), home.join(".npm-global/lib/node_modules"))?;
    let places = ["miniforge3/envs/llama", "miniforge3/envs/whisper", ".virtualenvs/speech", "apps/ollama"];
    for (package, place) in [LLAMA, WHISPER, PYWHISPERCPP, OLLAMA].into_iter().zip(places) {
        link_copy(&package.cached()?, &home.join(place))?;
    }
    command!("ln --symbolic {home}/apps/ollama/bin/ollama {home}/.local/bin").passes()?;
    let [own_home, path] = [format!("HOME={}", home.display()), format!("PATH={}/.local/bin", home.display())];
    install.enter = words!["env", "-uCONDA_PREFIX", "-uMAMBA_ROOT_PREFIX", "-uVIRTUAL_ENV", own_home, path];
    install.tree.clone_from(&home);

    // `use --all` would switch the machine's own programs too.
    let is_inside = |row: &Value| row["folder"].as_str().is_some_and(|folder| Path::new(folder).starts_with(&home));
    ensure!(rows(&install, None)?.iter().all(is_inside), Unavailable("a machine with no ggml in a usual place".into()));
    let are = |count, state: &str| {
        let rows = rows(&install, None)?;
        ensure!(rows.iter().filter(|row| row["state"] == state).count() == count, "{count} are not {state}: {rows:#?}");
        Ok(())
    };
    let (before, switch_all) = (install.state()?, || install.fat(&["use", "--all"]));
    are(5, "own")?;
    switch_all().passes()?;
    are(5, "switched")?;
    switch_all().passes()?.says("Nothing was left to do")?;

    let [original, switched] =
        [WHISPER.cached()?, home.join(places[1])].map(|it| fs_err::canonicalize(it.join("lib/libggml-cpu.so")));
    command!("cp --remove-destination").args([original?, switched?]).passes()?;
    are(1, "undone")?;
    install.fat(&["status"]).passes()?.says("undone by an upgrade")?;
    switch_all().passes()?;
    are(5, "switched")?;
    switch_all().arg("--undo").passes()?;
    are(5, "own")?;
    install.is_as(&before)
}
