//! Staging from a downstream package's build script.

use crate::{Builder, Error, PREBUILT, SYSROOT, stage};
use std::env;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::path::{Path, PathBuf};

impl Builder {
    /// For a build script: puts the libraries beside the binaries of the package that is being built, and beside
    /// its tests and examples, where the loader looks. Returns the binaries' folder.
    pub fn stage_beside_binary(mut self) -> Result<PathBuf, Error> {
        let variable = |name| env::var_os(name).ok_or(Error::NotBuildScript(name));
        let (out_dir, target) = (PathBuf::from(variable("OUT_DIR")?), variable("TARGET")?);
        if target != "x86_64-unknown-linux-gnu" {
            return Err(Error::Target(target.to_string_lossy().into()));
        }
        // OUT_DIR is <binaries>/build/<package and hash>/out.
        let binaries = out_dir.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
        let binaries = binaries.ok_or(Error::NotBuildScript("OUT_DIR"))?;
        // Only this feature records the source's path, which must stay out of the shipped program.
        let source = self.source.get_or_insert_with(|| Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(""));
        println!("cargo::rerun-if-env-changed={PREBUILT}\ncargo::rerun-if-env-changed={SYSROOT}");
        let inputs = self.prebuilt.clone().unwrap_or_else(|| source.join("cpu-variants"));
        println!("cargo::rerun-if-changed={}", inputs.display());
        // The outer Cargo holds the lock on its own target folder. Ours is not in OUT_DIR, which changes with every
        // feature and flag of the package. Each source has its own: Cargo never looks for changes in its git checkouts,
        // and would take another revision's libraries for this one's.
        let name = format!("{:016x}", BuildHasherDefault::<DefaultHasher>::new().hash_one(source));
        self.target_dir = Some(self.target_dir.unwrap_or_else(|| binaries.join("ggml-fat-build")).join(name));
        self.quiet = true;
        for (from, tier) in self.libraries()?.iter().zip(&self.tiers) {
            for folder in ["", "deps", "examples"] {
                stage::place(from, &binaries.join(folder), &tier.file_name())?;
            }
        }
        Ok(binaries.into())
    }
}
