//! The part of a release that is made on a Windows or an Arm machine, with no emulator.

use crate::{compiler, installers, stage, test};
use anyhow::{Context, Result};
use ggml_fat_builder::Target;
use ggml_fat_support::{GLIBC_FLOOR, debian};
use std::path::PathBuf;
use xshell::{Shell, cmd};

#[derive(clap::Args)]
pub struct Options {
    /// The folder for the zip, the program, the wheel, the SDK and the archive for `cargo binstall`
    out: PathBuf,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    let (out, staged, sysroot) = (std::path::absolute(&options.out)?, stage::folder(), compiler::prepare()?);
    let (mut tested, mut strictly) = (vec!["--workspace"], vec![]);
    if cfg!(windows) {
        // Windows would not let Cargo replace this running program. MSVC leaves no symbols in a DLL, and the audit
        // warns of that, so the package is not packed strictly.
        tested.push("--exclude=xtask");
    } else {
        sysroot.as_ref().context("a release must be linked against the glibc floor")?;
        debian::need(test::TOOLS)?;
        strictly.extend(["--strict", "--glibc", GLIBC_FLOOR]);
    }
    cmd!(sh, "cargo clippy --workspace --all-targets -- -D warnings").run()?;
    stage::afresh(&staged, Target::HOST, &[])?;
    sh.set_var("GGML_FAT_PREBUILT", &staged);
    cmd!(sh, "cargo test {tested...}").run()?;
    let program = staged.join(Target::HOST.system.program("ggml-fat"));
    cmd!(sh, "{program} ops --dir {staged} --require-support").run()?;
    cmd!(sh, "{program} pack {strictly...} --out {out}").run()?;
    installers::make(sh, &out, sysroot.is_some(), &out)
}
