//! Only the platform crate may know an operating system. `clippy.toml` forbids the standard library's calls for one
//! system everywhere else. These are the two parts of that rule which clippy cannot see.

use anyhow::{Result, ensure};
use cargo_metadata::{DependencyKind, MetadataCommand};
use ggml_fat_support::root;
use regex_lite::Regex;
use std::path::{Path, PathBuf};

const PLATFORM: &str = "ggml-fat-platform";
/// What is not shipped, and the modules for one architecture or one object format.
const EXEMPT: &str =
    r"^(platform|xtask|testing/(hosts|lanes|needs|support))/|/(tests|benches|x86_64|aarch64|elf|pe)(/|\.rs$)";

pub fn check(files: &[PathBuf]) -> Result<()> {
    let workspace = MetadataCommand::new().current_dir(root()).no_deps().exec()?;
    for package in workspace.packages.iter().filter(|package| package.name != PLATFORM) {
        for it in package.dependencies.iter().filter(|it| it.kind != DependencyKind::Development) {
            let is_a_system = ["libc", "windows-sys"].contains(&it.name.as_str());
            ensure!(!is_a_system, "{} depends on {}, which belongs in the platform crate", package.name, it.name);
        }
    }
    let exempt = Regex::new(EXEMPT)?;
    let sources = files.iter().filter(|file| file.extension().is_some_and(|it| it == "rs"));
    for file in sources.filter(|file| !exempt.is_match(&file.to_string_lossy())) {
        let found = linux_name(file, &fs_err::read_to_string(root().join(file))?);
        ensure!(found.is_none(), "{}:{}: this name belongs in the platform crate", file.display(), found.unwrap_or(0));
    }
    Ok(())
}

/// The number of the first line that has `/proc` or `.so`. Tests and comments may; the command's help may not.
fn linux_name(file: &Path, text: &str) -> Option<usize> {
    let name = Regex::new(r"(/proc|\.so)\b").expect("it is a pattern");
    let is_comment = |line: &str| line.starts_with("//") && !(file.starts_with("cli") && line.starts_with("///"));
    let code = text.split("#[cfg(test)]\nmod tests {").next()?;
    let has_name = |line: &str| (line.contains("/proc") || line.contains(".so")) && name.is_match(line);
    Some(1 + code.lines().map(str::trim_start).position(|line| !is_comment(line) && has_name(line))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_and_help_may_not_name_linuxs_files() {
        let found = |file: &str, text| linux_name(file.as_ref(), text);
        assert_eq!(found("loader/src/lib.rs", "list.sort();\nopen(\"/proc/self\");"), Some(2));
        assert_eq!(found("cli/src/main.rs", "/// Takes libggml.so"), Some(1));
        assert_eq!(found("loader/src/lib.rs", "/// Takes libggml.so\n#[cfg(test)]\nmod tests { \"a.so\" }"), None);
    }
}
