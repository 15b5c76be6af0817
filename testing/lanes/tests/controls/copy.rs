//! A copy of the source and of the recorded build, to plant a fault in.

use anyhow::{Result, ensure};
use ggml_fat_lanes::{build_folder, sources};
use ggml_fat_support::{Run, files, root, work};
use std::collections::BTreeMap;
use std::path::PathBuf;
use xshell::{Cmd, Shell, cmd};

pub struct Checkout {
    pub sh: Shell,
    folder: PathBuf,
}

impl Checkout {
    pub fn new(name: &str) -> Result<Self> {
        let folder = files::fresh_folder(work().join("controls").join(name))?;
        let (sh, build) = (Shell::new()?, build_folder());
        sh.change_dir(&folder);
        // The files keep their times, so that Cargo does not take them for changed.
        let sources = sources()?.into_iter().map(|name| root().join(name));
        cmd!(sh, "cp --archive {sources...} .").passes()?;
        sh.create_dir("target/ci")?;
        // The files are large, so they are linked. `append` replaces a file, and never writes to it.
        cmd!(sh, "cp --archive --link {build} target/ci").passes()?;
        Ok(Self { sh, folder })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    /// Runs a task in the copy, with the xtask that made the build. The words of `task` are separated by spaces.
    pub fn xtask(&self, task: &str) -> Cmd<'_> {
        let inherited = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let outer = inherited.filter(|name| {
            name.starts_with("NEXTEST") || ["CI_WORK", "CARGO_TARGET_DIR", "GGML_FAT_PREBUILT"].contains(&name.as_str())
        });
        outer.fold(self.sh.cmd(build_folder().join("tools/xtask")).args(task.split(' ')), Cmd::env_remove)
    }

    pub fn append(&self, file: &str, text: &str) -> Result<()> {
        let longer = [self.sh.read_binary_file(file)?, text.into()].concat();
        self.sh.remove_path(file)?;
        Ok(self.sh.write_file(file, longer)?)
    }

    pub fn replace(&self, file: &str, from: &str, to: &str) -> Result<()> {
        let text = self.sh.read_file(file)?;
        ensure!(text.contains(from), "{file} no longer has \"{from}\", so the fault cannot be planted");
        Ok(self.sh.write_file(file, text.replace(from, to))?)
    }

    /// Puts a file back as it is in the checkout.
    pub fn restore(&self, file: &str) -> Result<()> {
        Ok(self.sh.write_file(file, fs_err::read(root().join(file))?)?)
    }

    /// Lets Cargo reuse what it has compiled for the checkout.
    pub fn borrow_compiled_files(&self) -> Result<()> {
        for folder in ["debug", "release", "sysroot"].map(|name| root().join("target").join(name)) {
            if folder.is_dir() {
                cmd!(self.sh, "cp --archive {folder} target").passes()?;
            }
        }
        Ok(())
    }

    /// Each lane's verdict, as the summary shows it.
    pub fn verdicts(&self) -> Result<BTreeMap<String, String>> {
        let table = self.xtask("summary").passes()?.stdout;
        let rows = table.lines().filter_map(|row| row.strip_prefix("| lane ")?.split_once('|'));
        let verdict = |rest: &str| rest.split('|').next().unwrap_or_default().trim().into();
        Ok(rows.map(|(lane, rest)| (lane.trim().into(), verdict(rest))).collect())
    }

    pub fn expect(&self, lane: &str, verdict: &str) -> Result<()> {
        let verdicts = self.verdicts()?;
        ensure!(verdicts.get(lane).is_some_and(|it| it == verdict), "{lane} should be {verdict}: {verdicts:#?}");
        Ok(())
    }

    /// The gate must refuse for this reason, and write nothing.
    pub fn gate_refuses(&self, reason: &str) -> Result<()> {
        let outcome = self.xtask("gate").fails()?.says(reason)?;
        ensure!(outcome.code == Some(1), "the gate ended with {:?}, which a run may tolerate", outcome.code);
        ensure!(!self.path("dist").exists(), "a refused release wrote files");
        Ok(())
    }
}

impl Drop for Checkout {
    fn drop(&mut self) {
        _ = files::remove(&self.folder);
    }
}
