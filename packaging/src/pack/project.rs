//! Building a CMake project so that it runs on any CPU, from any folder.

use super::errand::{Errand, Runner};
use super::{CMake, Config};
use crate::error::error;
use crate::{Result, tree};
use fs_err as fs;
use ggml_fat_builder::Target;
use ggml_fat_platform::files::cannot;
use ggml_fat_platform::toolchain::{self, CMAKE_RELOCATABLE};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, panic, thread};

#[derive(Serialize, Deserialize)]
pub struct Build {
    source: PathBuf,
    folder: PathBuf,
    targets: Vec<String>,
    defines: BTreeMap<String, String>,
}

/// Builds the project, and returns the one folder that has all its programs and shared libraries.
pub fn build(config: &Config, project: &CMake, runner: &Runner, work: &Path) -> Result<PathBuf> {
    let folder = project.build_folder.clone().unwrap_or_else(|| work.join("cmake"));
    fs::create_dir_all(&folder)?;
    let real = |path: &Path| dunce::canonicalize(path).map_err(cannot("find", path));
    let (source, folder) = (real(&project.source)?, real(&folder)?);
    // ggml's projects send their output here themselves. Emptying it drops what earlier configs made, and costs a link.
    let output = folder.join("build/bin");
    tree::remove(&output)?;

    let output_text = output.to_string_lossy();
    let ours = [
        ("BUILD_SHARED_LIBS", "ON"),
        ("GGML_NATIVE", "OFF"),
        ("GGML_BACKEND_DL", "ON"),
        ("GGML_CPU_ALL_VARIANTS", if config.keeps_variants() { "ON" } else { "OFF" }),
        // Only upstream's variants use it, yet it makes the rest of ggml need libgomp.
        ("GGML_OPENMP", if config.keeps_variants() { "ON" } else { "OFF" }),
        ("CMAKE_POSITION_INDEPENDENT_CODE", "ON"),
        ("CMAKE_LIBRARY_OUTPUT_DIRECTORY", &output_text),
        ("CMAKE_RUNTIME_OUTPUT_DIRECTORY", &output_text),
    ];
    let mut defines: BTreeMap<String, String> =
        ours.iter().chain(CMAKE_RELOCATABLE).map(|&(key, value)| (key.into(), value.into())).collect();
    defines.extend(config.flavour.backend().map(|backend| (format!("GGML_{}", backend.to_uppercase()), "ON".into())));
    defines.extend(project.defines.clone());

    // The cmake crate is made for build scripts: it prints to stdout, panics on failure and reads Cargo's variables.
    let cores = || thread::available_parallelism().map_or(1, usize::from).to_string().into();
    let jobs = env::var_os("CMAKE_BUILD_PARALLEL_LEVEL").unwrap_or_else(cores);
    let build = Build { source, folder, targets: project.targets.clone(), defines };
    Errand::Build(build).run::<()>(runner, work, &[("NUM_JOBS", &jobs)])?;
    // Visual Studio adds a folder for the configuration.
    Ok(Some(output.join("Release")).filter(|folder| folder.is_dir()).unwrap_or(output))
}

impl Build {
    /// Runs in the child.
    pub fn run(&self) -> Result<()> {
        panic::set_hook(Box::new(|_| {}));
        panic::catch_unwind(|| self.run_or_panic()).map_err(|payload| {
            let said =
                payload.downcast_ref::<String>().map_or("", |text| text.trim().lines().next().unwrap_or_default());
            let is_installed = Command::new("cmake").arg("--version").output().is_ok();
            let cause = if is_installed { said } else { "cmake is not installed" };
            error!(Build, "cannot build {}: {cause}", self.source.display())
        })
    }

    fn run_or_panic(&self) {
        let mut cmake = cmake::Config::new(&self.source);
        cmake.target(Target::HOST.triple).host(Target::HOST.triple).out_dir(&self.folder).no_default_flags(true);
        cmake.profile(self.defines.get("CMAKE_BUILD_TYPE").map_or("Release", String::as_str));
        // Assertions record their file's path, which would tie the archive to this checkout.
        let folders = [(&self.source, "."), (&self.folder, "build")];
        for flag in folders.into_iter().filter_map(|(from, to)| toolchain::path_mapping_flag(from, to)) {
            cmake.cflag(&flag).cxxflag(&flag);
        }
        for (key, value) in &self.defines {
            cmake.define(key, value);
        }
        let all = [toolchain::CMAKE_ALL.to_owned()];
        for target in if self.targets.is_empty() { &all[..] } else { &self.targets } {
            cmake.build_target(target).build();
            cmake.always_configure(false);
        }
    }
}
