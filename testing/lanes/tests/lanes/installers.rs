//! The wheel and `install.sh` each give a `ggml-fat` that has the tested libraries, and makes the published SDK.

use anyhow::{Result, ensure};
use ggml_fat_lanes::build_folder;
use ggml_fat_support::files::{self, Scratch};
use ggml_fat_support::{Run, debian, under_test};
use std::path::Path;
use xshell::{Shell, cmd};

pub fn lane() -> Result<()> {
    debian::need(&["curl", "python3", "pip3:python3-pip"])?;
    let (sh, scratch, installers) = (Shell::new()?, Scratch::new()?, build_folder().join("installers"));
    sh.change_dir(&*scratch);
    sh.set_var("XDG_CACHE_HOME", scratch.join("cache"));

    let (wheel, program) = (files::find(&installers, "", ".whl")?, scratch.join("venv/bin/ggml-fat"));
    cmd!(sh, "python3 -m venv --without-pip venv").passes()?;
    cmd!(sh, "pip3 --python venv/bin/python install --quiet --no-index {wheel}").passes()?;
    ensure!(
        files::sha256(&program)? == by_script(&sh, &installers)?,
        "the wheel and install.sh give different programs"
    );
    makes_the_sdk(&sh, &installers, &program)
}

/// The hash of the program that `install.sh` installs, after it has refused a forged one.
fn by_script(sh: &Shell, installers: &Path) -> Result<String> {
    let (bin, forged) = (sh.current_dir().join("my bin"), sh.current_dir().join("forged"));
    let install = |from: &Path| {
        // As from a pipe.
        let command = cmd!(sh, "sh -c 'sh <\"$0\"' {installers}/install.sh").env("GGML_FAT_INSTALL_DIR", &bin);
        command.env("GGML_FAT_DOWNLOAD_URL", format!("file://{}", from.display()))
    };
    let archive = files::find(installers, "", ".tgz")?;
    sh.write_file(forged.join(files::name(&archive)), [fs_err::read(&archive)?, vec![b'\n']].concat())?;
    install(&forged).fails()?.says("has the SHA-256")?;
    ensure!(files::list(&bin)?.is_empty(), "a forgery left files behind");
    install(installers).passes()?;
    files::sha256(bin.join("ggml-fat"))
}

fn makes_the_sdk(sh: &Shell, installers: &Path, program: &Path) -> Result<()> {
    cmd!(sh, "{program} build --sdk --out made").passes()?;
    let made = files::hashes(sh.current_dir().join("made"))?;
    for (name, hash) in files::hashes(under_test()?)?.iter().filter(|(name, _)| name.starts_with("lib")) {
        ensure!(made.get(&format!("lib/{name}")) == Some(hash), "the SDK's {name} is not the one that was tested");
    }
    let archive = files::find(installers, "", "-sdk.tar.gz")?;
    cmd!(sh, "tar -xf {archive}").passes()?;
    let mut published = files::hashes(files::find(sh.current_dir(), "", "-sdk")?)?;
    ensure!(published.remove("LICENSE").is_some(), "the published SDK has no licence");
    ensure!(published == made, "the published SDK is not the one that the program makes");

    cmd!(sh, "{program} check made/lib --no-speed").passes()?;
    cmd!(sh, "{program} check made/lib/libggml-cpu.so --no-speed").passes()?;
    let include = sh.read_file(cmd!(sh, "{program} cmake").passes()?.stdout.trim_end())?;
    ensure!(include.contains("ggml_add_backend_library"), "`ggml-fat cmake` names the wrong file");
    Ok(())
}
