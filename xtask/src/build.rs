//! The one build that is executed and released. Its folder holds:
//!
//! | Folder | Content |
//! |---|---|
//! | `dist`, `installers` | What is published |
//! | `tools` | All that executes it with no compiler: xtask, nextest, the archive of the lanes, and `score` |
//! | `runtime` | The C library that it was linked against, for the glibc lane and the Bochs guests |

use crate::{compiler, installers, nextest, stage};
use anyhow::{Context, Result};
use ggml_fat_builder::{Target, Tier};
use ggml_fat_lanes::{Record, build_folder, source_hash};
use ggml_fat_support::{GLIBC_FLOOR, Run, files, work};
use std::path::Path;
use std::time::SystemTime;
use std::{env, process};
use xshell::{Shell, cmd};

#[derive(clap::Args, Default)]
pub struct Options {
    /// Build only these tiers and the baseline, to try an idea. Such a build cannot be released
    #[arg(value_parser = stage::tier)]
    tiers: Vec<&'static Tier>,
}

pub fn run(sh: &Shell, options: &Options) -> Result<()> {
    // Cargo may replace this program's file further down.
    let own_program = fs_err::read(env::current_exe()?)?;
    let (build, staged) = (build_folder(), stage::folder());
    files::remove(&build)?;
    files::remove(work().join("results"))?;
    let (sysroot, source) = (compiler::prepare()?, source_hash()?);

    let arch = Target::HOST.arch;
    let is_wanted =
        |tier: &&Tier| options.tiers.is_empty() || options.tiers.contains(tier) || *tier == Tier::baseline(arch);
    let tiers: Vec<_> = Tier::ours(arch).iter().copied().filter(is_wanted).collect();
    let names: Vec<_> = tiers.iter().map(|tier| tier.name.to_owned()).collect();
    // The builder refuses a tier that is not ours for this machine.
    stage::afresh(&staged, Target::HOST, &[&tiers[..], &options.tiers].concat())?;

    let (list, glibc) = (names.join(","), sysroot.as_ref().map(|_| GLIBC_FLOOR));
    for format in ["zip", "tar.gz"] {
        let pack = cmd!(sh, "{staged}/ggml-fat pack --strict --tiers {list} --format {format} --out {build}/dist");
        pack.args(glibc.map(|it| format!("--glibc={it}"))).env("GGML_FAT_PREBUILT", &staged).quiet().run()?;
    }
    if options.tiers.is_empty() {
        installers::make(sh, &build.join("dist"), sysroot.is_some(), &build.join("installers"))?;
    }

    let tools = files::fresh_folder(build.join("tools"))?;
    fs_err::write(tools.join("xtask"), own_program)?;
    files::make_executable(tools.join("xtask"))?;
    compile_score(sh, sysroot.as_deref(), &tools.join("score"))?;
    copy_runtime(sh, sysroot.as_deref(), &build)?;
    let lanes = nextest::archive_lanes(sh)?;

    let seconds = SystemTime::UNIX_EPOCH.elapsed()?.as_secs();
    let commit = cmd!(sh, "git describe --always --dirty --abbrev=40 --exclude=*").ignore_stderr().read();
    let record = Record {
        format: Record::FORMAT,
        id: env::var("CI_BUILD_ID").unwrap_or_else(|_| format!("{seconds}-{}", process::id())),
        source,
        commit: commit.unwrap_or("unknown".into()),
        rustc: cmd!(sh, "rustc --version").read()?,
        glibc: glibc.map(String::from),
        tiers: names,
        prebuilt: stage::is_prebuilt(),
        lanes,
        files: files::hashes(&build)?,
    };
    record.write()
}

/// A C program that asks each variant for its score, as ggml's own loader does.
fn compile_score(sh: &Shell, sysroot: Option<&Path>, out: &Path) -> Result<()> {
    let flags = sysroot
        .map(Path::display)
        .map(|at| [format!("--sysroot={at}"), format!("-B{at}/usr/lib64"), format!("-L{at}/usr/lib64")]);
    let flags = flags.into_iter().flatten();
    cmd!(sh, "cc {flags...} -march=x86-64 loader/tests/c/score.c -o {out} -ldl -lpthread").passes().map(drop)
}

fn copy_runtime(sh: &Shell, sysroot: Option<&Path>, build: &Path) -> Result<()> {
    let mut linked = files::list(stage::folder())?;
    linked.retain(|file| file.extension().is_none_or(|it| it != "a"));
    let needed = cmd!(sh, "ldd {linked...} {build}/tools/score").passes()?.stdout;
    for line in needed.lines() {
        let Some(library) = line.split_whitespace().rev().nth(1).filter(|it| it.starts_with('/')) else { continue };
        let name = files::name(library.as_ref());
        let from = match sysroot {
            // conda-forge has this one in the environment around the sysroot.
            Some(sysroot) if name == "libgcc_s.so.1" => sysroot.join("../../lib").join(&name),
            Some(sysroot) => sysroot.join("lib64").join(&name),
            None => library.into(),
        };
        let copy = build.join("runtime").join(&name);
        if !copy.exists() {
            files::copy(from, copy).with_context(|| format!("the build needs {name}"))?;
        }
    }
    Ok(())
}
