//! The hook of a systemd service: a drop-in that starts the keeper before the service.

use super::{Hook, KEEP_COMMAND, PURPOSE, stem};
use crate::{Install, Target};
use ggml_fat_platform::ownership::is_administrators;
use ggml_fat_platform::places::{self, Services};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

/// One for each service that starts the target's program, or a program in its folder.
pub(super) fn hooks(target: &Target, install: &Install, keeper: &Path) -> Vec<Hook> {
    let Ok(named) = target.path.canonicalize() else { return Vec::new() };
    let is_its = |program: &Path| program.canonicalize().is_ok_and(|real| real.starts_with(&named));
    // The machine's hooks run as root, so no one else may be able to change what they load.
    let keepers_place = keeper.ancestors().find(|path| path.exists()).unwrap_or(keeper);
    let is_safe = || [keepers_place, install.home(), install.folder(), &named].into_iter().all(is_administrators);
    let hook = |services: &Services, unit: &str| {
        let words = [keeper, KEEP_COMMAND.as_ref(), &target.path, install.home(), install.folder()];
        let words = words.into_iter().map(quoted).collect::<Option<Vec<_>>>()?.join(" ");
        // The minus lets the service start whatever happens, and the plus gives the keeper the right to write.
        let (prefix, flag) = if services.are_shared { ("-+", "") } else { ("-", " --user") };
        Some(Hook {
            file: services.folders[0].join(format!("{unit}.d")).join(stem(install.folder()) + ".conf"),
            text: format!("# {PURPOSE}\n[Service]\nExecStartPre=\"{prefix}{}\n", &words[1..]),
            when: format!("before {unit} starts, once `systemctl{flag} daemon-reload` has been run"),
        })
    };
    let mut hooks = Vec::new();
    for services in places::services().iter().filter(|services| !services.are_shared || is_safe()) {
        let units = programs(services).into_iter().filter(|(_, program)| is_its(program));
        hooks.extend(units.filter_map(|(unit, _)| hook(services, &unit)));
    }
    hooks
}

/// Where the drop-ins for a folder may lie.
pub(super) fn files(folder: &Path) -> Vec<PathBuf> {
    let entries =
        places::services().into_iter().flat_map(|services| services.folders[0].read_dir()).flatten().flatten();
    let drop_ins = entries.filter(|entry| entry.file_name().to_string_lossy().ends_with(".service.d"));
    drop_ins.map(|entry| entry.path().join(stem(folder) + ".conf")).collect()
}

/// The program that each service starts. A unit file hides those of its name in later folders.
fn programs(services: &Services) -> BTreeMap<String, PathBuf> {
    let files = services.folders.iter().rev().flat_map(fs::read_dir).flatten().flatten();
    let named = files.filter_map(|file| Some((file.file_name().into_string().ok()?, file.path())));
    let units: BTreeMap<_, _> = named.filter(|(name, _)| name.ends_with(".service")).collect();
    units.into_iter().filter_map(|(name, file)| Some((name, program_in(&fs::read_to_string(file).ok()?)?))).collect()
}

fn program_in(unit: &str) -> Option<PathBuf> {
    let line =
        unit.lines().rev().find_map(|line| line.trim().strip_prefix("ExecStart")?.trim_start().strip_prefix('='))?;
    let line = line.trim_start();
    let word = line.strip_prefix('"').map_or_else(|| line.split_whitespace().next(), |rest| rest.split('"').next())?;
    let word = word.trim_start_matches(['-', '+', '!', '@', ':']);
    match word.strip_prefix("%h/") {
        Some(rest) => Some(std::env::home_dir()?.join(rest)),
        None if word.starts_with('/') => Some(word.into()),
        None => which::which(word).ok(),
    }
}

/// One word of a command line in a unit file. None if it would need an escape that a program's name may not have.
fn quoted(path: &Path) -> Option<String> {
    let text = path.to_str().filter(|text| !text.contains(|it: char| it.is_control() || "\\\"'$".contains(it)))?;
    Some(format!("\"{}\"", text.replace('%', "%%")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_units_program_is_read_past_its_prefixes_and_quotes() {
        for (line, program) in
            [("=/bin/ollama serve", "/bin/ollama"), (" = -+/bin/a", "/bin/a"), ("=\"/my apps/a\" b", "/my apps/a")]
        {
            let unit =
                format!("[Service]\r\nExecStartPre=/bin/other\r\nExecStart{line}\r\nExecStartPost=/bin/other\r\n");
            assert_eq!(program_in(&unit), Some(program.into()));
        }
        assert_eq!(quoted("/a b/50%".as_ref()).as_deref(), Some("\"/a b/50%%\""));
        assert_eq!(quoted("/a\nExecStart=/b".as_ref()), None);
    }
}
