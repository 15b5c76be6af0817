//! The hooks of Python and conda. Each names its paths from its environment's root, so a copy looks after itself.

use super::{Hook, KEEP_COMMAND, PURPOSE, stem};
use crate::Install;
use crate::script::CONDA_MARKER;
use ggml_fat_platform::places;
use std::fmt::Write;
use std::path::{Path, PathBuf};

pub(super) enum Environment<'a> {
    /// A folder of packages.
    Python(&'a Path),
    /// A prefix.
    Conda(&'a Path),
}

impl<'a> Environment<'a> {
    pub fn around(folder: &'a Path) -> Option<Self> {
        folder.ancestors().find_map(|root| {
            if root.ends_with("site-packages") || root.ends_with("dist-packages") {
                Some(Self::Python(root))
            } else {
                (places::CONDA_RUNS_SH && root.join(CONDA_MARKER).is_dir()).then_some(Self::Conda(root))
            }
        })
    }

    fn root(&self) -> &Path {
        let (Self::Python(root) | Self::Conda(root)) = self;
        root
    }

    /// The folder that changes whenever a package is added or removed.
    pub fn watched(&self) -> PathBuf {
        match self {
            Self::Python(packages) => packages.into(),
            Self::Conda(prefix) => prefix.join(CONDA_MARKER),
        }
    }

    fn relative<'b>(&self, path: &'b Path) -> &'b Path {
        let rest = path.strip_prefix(self.root()).unwrap_or(path);
        if rest.as_os_str().is_empty() { ".".as_ref() } else { rest }
    }

    /// Where the hook for a folder lies.
    pub fn file(&self, folder: &Path) -> PathBuf {
        let stem = stem(self.relative(folder));
        match self {
            Self::Python(packages) => packages.join(stem + ".pth"),
            Self::Conda(prefix) => prefix.join("etc/conda/activate.d").join(stem + ".sh"),
        }
    }

    /// None if a path is not text.
    pub fn hook(&self, install: &Install, keeper: &Path) -> Option<Hook> {
        let file = self.file(install.folder());
        let paths = [&file, install.home(), install.folder()].map(|path| self.relative(path).to_str());
        let ([own, home, folder], keeper) = ([paths[0]?, paths[1]?, paths[2]?], keeper.to_str()?);
        let (text, when) = match self {
            Self::Python(packages) => {
                let [own, home, folder, keeper] = [own, home, folder, keeper].map(python_text);
                let code = format!(
                    "try:\n hook = os.path.join(root, {own})\n \
                     if os.stat(root).st_mtime_ns > os.stat(hook).st_mtime_ns and os.access(hook, os.W_OK) \
                     and os.access({keeper}, os.X_OK):\n  \
                     import subprocess as s\n  \
                     s.run([{keeper}, '{KEEP_COMMAND}', root, {home}, {folder}], stdin=s.DEVNULL, stdout=s.DEVNULL, timeout=120)\n\
                     except Exception:\n pass"
                );
                let [code, root] = [&code, packages.to_str()?].map(python_text);
                let line = format!("import os; exec({code}, {{'os': os, 'root': locals().get('sitedir', {root})}})");
                (format!("# {PURPOSE}\n{line}\n"), "when Python starts")
            }
            Self::Conda(_) => {
                let [own, home, folder, keeper] = [own, home, folder, keeper].map(shell_text);
                let root = "\"${CONDA_PREFIX:-}\"";
                let text = format!(
                    "# {PURPOSE}\n\
                     if [ {root}/{CONDA_MARKER} -nt {root}/{own} ] && [ -w {root}/{own} ] && [ -x {keeper} ]; then\n  \
                     {keeper} {KEEP_COMMAND} {root} {home} {folder} </dev/null >/dev/null || true\nfi\n"
                );
                (text, "when the environment is activated")
            }
        };
        Some(Hook { file, text, when: when.into() })
    }
}

/// A literal in ASCII, since Python reads a `.pth` file in the locale's encoding.
fn python_text(text: &str) -> String {
    let escape = |mut literal: String, letter: char| {
        match letter {
            '\\' | '"' | '\n' => literal.extend(letter.escape_default()),
            ' '..='~' => literal.push(letter),
            _ => write!(literal, "\\U{:08x}", u32::from(letter)).unwrap_or_default(),
        }
        literal
    };
    text.chars().fold(String::from('"'), escape) + "\""
}

fn shell_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

// They run Python and a shell.
#[cfg(all(test, unix))]
mod tests {
    use super::*;
    use crate::Target;
    use std::fs::{self, File};
    use std::process::Command;
    use std::time::{Duration, SystemTime};

    /// `start` gives a command that runs the hook of the environment at `root`, and then prints "started".
    fn check(root: &str, marker: &str, start: fn(&Path, &Path) -> Command) {
        let top = tempfile::Builder::new().prefix("it's \"ü\" $HOME ").tempdir().unwrap();
        let (root, keeper, log) = (top.path().join(root), top.path().join("keeper"), top.path().join("keeper.log"));
        let folder = root.join("lib");
        [&folder, &root.join(marker)].into_iter().try_for_each(fs::create_dir_all).unwrap();
        let environment = Environment::around(&folder).unwrap();
        let hook = environment.hook(&Install::new(&Target::default(), &folder.join("base")), &keeper).unwrap();
        hook.write().unwrap();
        super::super::stamp(&folder);
        ggml_fat_platform::files::replace(&keeper, b"#!/bin/sh\necho \"$@\" | tee \"$0.log\"; exit 1", Some(0o755))
            .unwrap();
        let calls_keeper = || {
            let output = start(&root, &hook.file).output().unwrap();
            assert!(output.status.success() && output.stdout == b"started\n" && output.stderr.is_empty(), "{output:?}");
            fs::read_to_string(&log).inspect(|_| fs::remove_file(&log).unwrap()).ok()
        };
        let upgrade = |seconds| {
            File::open(environment.watched())
                .unwrap()
                .set_modified(SystemTime::now() + Duration::from_secs(seconds))
                .unwrap();
        };
        assert_eq!(calls_keeper(), None);
        upgrade(10);
        assert_eq!(calls_keeper(), Some(format!("keep {} lib lib\n", root.display())));
        super::super::stamp(&folder);
        assert_eq!(calls_keeper(), None);
        upgrade(20);
        fs::remove_file(&keeper).unwrap();
        assert_eq!(calls_keeper(), None);

        assert_eq!(super::super::present(&folder), std::slice::from_ref(&hook.file));
        super::super::delete(&hook.file).unwrap();
        assert_eq!(root.read_dir().unwrap().count(), 2);
    }

    #[ggml_fat_needs::needs("python3")]
    #[test]
    fn python_calls_the_keeper_once_after_an_upgrade_and_always_starts() {
        check("site-packages", "package", |root, _| {
            let mut python = Command::new("python3");
            python.args(["-Sc", "import site, sys; site.addsitedir(sys.argv[1]); print('started')"]).arg(root);
            python
        });
    }

    #[test]
    fn conda_calls_the_keeper_once_after_an_upgrade_and_always_activates() {
        check("prefix", CONDA_MARKER, |root, hook| {
            let mut shell = Command::new("sh");
            shell.args(["-euc", r#". "$0"; echo started"#]).arg(hook).env("CONDA_PREFIX", root);
            shell
        });
    }
}
