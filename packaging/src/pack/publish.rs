//! The output folder, which is touched only once everything has succeeded.

use crate::error::fail;
use crate::signature::Signer;
use crate::{Result, Sha256, tree};
use fs_err as fs;
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use std::path::{Path, PathBuf};

/// Returns the real path that `out` will have, and a folder to work in. That is on the same file system, so results
/// move in one step, and a small or `noexec` temporary folder does not matter.
pub fn prepare(out: &Path) -> Result<(PathBuf, tree::Scratch)> {
    let out = std::path::absolute(out).map_err(cannot("find", out))?;
    let existing = out.ancestors().find(|folder| folder.exists()).unwrap_or(&out);
    let real = fs::canonicalize(existing)?;
    if !real.is_dir() {
        fail!(Io, "cannot write into {}: {} is not a folder", out.display(), existing.display());
    }
    if files::is_noexec(&real) {
        fail!(Io, "{} is mounted noexec, so the package cannot be tried there; choose another --out", real.display());
    }
    Ok((real.join(out.strip_prefix(existing).unwrap_or(&out)), tree::Scratch::new(&real)?))
}

/// Moves files from `work` to `out`, each with its hash and its signature.
pub fn publish(work: &Path, names: &[&str], signer: Option<&Signer>, out: &Path) -> Result<()> {
    let mut ready = Vec::new();
    for name in names {
        let file = work.join(name);
        let hash = format!("{}  {name}\n", Sha256::of_file(&file)?);
        let signature = signer.map(|signer| signer.sign(&file)).transpose()?;
        for (extension, text) in [("sha256", Some(hash)), ("minisig", signature)] {
            let beside = file.with_added_extension(extension);
            text.map_or(Ok(()), |text| fs::write(&beside, text))?;
            ready.push(format!("{name}.{extension}"));
        }
        ready.push((*name).to_owned());
    }
    fs::create_dir_all(out)?;
    if let Some(name) = ready.iter().find(|name| out.join(name).is_dir()) {
        fail!(Io, "cannot write {}: it is a folder", out.join(name).display());
    }
    for name in ready {
        let (from, to) = (work.join(&name), out.join(&name));
        // An earlier archive's signature must not stay beside this one.
        if from.exists() { tree::rename(&from, &to)? } else { tree::remove(&to)? }
    }
    Ok(())
}
