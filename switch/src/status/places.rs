//! Where ggml's programs usually lie. The working directory is left out, since examining a ggml runs its code.

use crate::script::CONDA_MARKER;
use crate::search::{folder_of, is_suggestive};
use crate::target::files_in;
use ggml_fat_loader::binary;
use ggml_fat_platform::places;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// Below the user's home. A `*` stands for every folder at its level.
const IN_HOME: [&str; 16] = [
    ".venv",
    "venv",
    ".venvs/*",
    ".virtualenvs/*",
    ".pyenv/versions/*",
    ".local/lib/*/site-packages",
    ".local/pipx/venvs/*",
    ".local/share/pipx/venvs/*",
    ".local/share/uv/tools/*",
    ".local/share/virtualenvs/*",
    ".cache/pypoetry/virtualenvs/*",
    ".npm-global/lib/node_modules",
    ".nvm/versions/node/*/lib/node_modules",
    "AppData/Roaming/npm/node_modules",
    ".lmstudio/extensions/backends/*",
    ".cache/lm-studio/extensions/backends/*",
];
const CONDA_IN_HOME: [&str; 8] =
    ["anaconda3", "miniconda3", "miniforge3", "mambaforge", "micromamba", ".conda", ".local/share/mamba", ".pixi"];

/// Environments come first, so that each is named rather than one of its programs.
pub(super) fn all() -> Vec<PathBuf> {
    let home = env::home_dir().filter(|home| home.is_absolute());
    let in_home = home.iter().flat_map(|home| IN_HOME.iter().flat_map(|pattern| expand(home, pattern)));
    let node = which::which("node").ok().map(|node| folder_of(folder_of(&node)).join("lib/node_modules"));
    let folders = conda(home.as_deref()).into_iter().chain(variable("VIRTUAL_ENV")).chain(in_home).chain(node);
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect::<Vec<_>>();
    let searched: BTreeSet<_> =
        on_path.into_iter().chain(places::program_folders()).filter(|it| it.is_absolute()).collect();
    let mut seen = BTreeSet::new();
    let searched = searched.iter().filter(|folder| seen.insert(folder.canonicalize().ok()));
    let programs = searched.flat_map(|folder| programs_in(folder)).chain(places::ollama());
    folders.chain(programs).filter(|path| path.exists()).collect()
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

fn expand(root: &Path, pattern: &str) -> Vec<PathBuf> {
    pattern.split('/').fold(vec![root.into()], |found, part| match part {
        "*" => found
            .iter()
            .flat_map(fs::read_dir)
            .flatten()
            .flatten()
            .map(|it| it.path())
            .filter(|it| it.is_dir())
            .collect(),
        _ => found.iter().map(|folder| folder.join(part)).collect(),
    })
}

fn conda(home: Option<&Path>) -> Vec<PathBuf> {
    let list = home.and_then(|home| fs::read_to_string(home.join(".conda/environments.txt")).ok()).unwrap_or_default();
    let listed = list.trim_start_matches('\u{feff}').lines().map(|line| PathBuf::from(line.trim()));
    let roots = home.into_iter().flat_map(|home| CONDA_IN_HOME.map(|name| home.join(name)));
    let roots = roots
        .chain(["CONDA_PREFIX", "MAMBA_ROOT_PREFIX"].into_iter().filter_map(variable))
        .chain(places::shared_conda());
    let all = roots.flat_map(|root| expand(&root, "envs/*").into_iter().chain([root])).chain(listed);
    all.filter(|prefix| prefix.is_absolute() && prefix.join(CONDA_MARKER).is_dir()).collect()
}

/// Those that are named like ggml's, or are linked to a library that is. The best known come first.
fn programs_in(folder: &Path) -> Vec<PathBuf> {
    let is_likely = |file: &PathBuf| {
        let is_ours = file.file_stem().is_some_and(|name| name == "ggml-fat");
        let is_program = crate::search::stem(file).is_empty() && file.is_file() && !is_ours;
        is_program && (is_suggestive(file) || binary::needed(file).iter().any(|name| is_suggestive(name.as_ref())))
    };
    let mut programs: Vec<_> = files_in(folder).into_iter().filter(is_likely).collect();
    programs.sort_by_key(|file| {
        !["llama-server", "whisper-cli"].iter().any(|name| file.file_stem() == Some(name.as_ref()))
    });
    programs
}
