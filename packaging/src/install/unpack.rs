//! From a verified archive to an installed folder.

use super::{Job, Source, best_tier};
use crate::archive::{Content, Extracted, Extraction};
use crate::audit::{Binaries, variant_tier};
use crate::cache::{Area, Record, RecordedFile};
use crate::error::fail;
use crate::progress::step;
use crate::{Glibc, Manifest, PublicKey, Result, Sha256, tree};
use fs_err::{self as fs, File};
use ggml_fat_builder::Target;
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use ggml_fat_tiers::{Arch, Tier};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

impl Job<'_> {
    /// The caller holds the archive's lock.
    pub(super) fn unpack(self, source: &Source, archive: &File, sha256: Sha256) -> Result<(String, Record)> {
        let staging = self.cache.path(Area::Staging, &sha256.to_string());
        tree::remove(&staging)?;
        fs::create_dir_all(&staging)?;
        let outcome = self.stage(source, archive, sha256, &staging);
        // What cannot be removed now is removed by the next install or prune.
        tree::remove(&staging).ok();
        outcome.map_err(|error| error.within(source))
    }

    fn stage(self, source: &Source, archive: &File, sha256: Sha256, staging: &Path) -> Result<(String, Record)> {
        if files::is_noexec(staging) {
            let cache = self.cache.path(Area::Packages, "");
            fail!(Io, "{} is on a file system mounted noexec; choose another cache folder", cache.display());
        }
        step(self.progress, "extract", "Extracting");
        let (limits, system) = (self.options.limits, Target::HOST.system);
        let extraction = Extraction { limits, system, progress: self.progress, accept: &runs_here };
        let mut extracted = extraction.run(archive, staging)?;
        source.check_unchanged(archive)?;
        let manifest = Manifest::find_within(&extracted.root, self.options.limits)?;
        match &manifest {
            Some(manifest) => check_against_manifest(&mut extracted, manifest)?,
            None => inspect_foreign(&mut extracted)?,
        }

        let name = manifest.as_ref().map_or_else(|| source.file_name(), |m| format!("{} {}", m.name, m.version));
        let tiers: BTreeSet<_> = extracted.files.keys().filter_map(|path| variant_tier(path)).map(|t| t.name).collect();
        let tiers: Vec<String> = tiers.into_iter().map(String::from).collect();
        let mut id = sha256.to_string();
        if self.options.only_best {
            let best = best_tier(&tiers)?;
            keep_only(best, &mut extracted, manifest)?;
            id = format!("{id}-{best}");
        }

        let mut signed_by = self.cache.record(&id).map(|old| old.signed_by).unwrap_or_default();
        signed_by.extend(self.options.key.as_ref().map(PublicKey::base64).filter(|key| !signed_by.contains(key)));
        let record = Record { archive: sha256, name, tiers, signed_by, damaged: false, files: seal(&extracted)? };

        let folder = self.cache.path(Area::Packages, &id);
        tree::create_parent(&folder)?;
        if files::exchange(&extracted.root, &folder).is_err() {
            self.cache.discard(&id)?;
            tree::move_folder(&extracted.root, &folder)?;
        }
        self.cache.store(Area::Records, &id, &record)?;
        Ok((id, record))
    }
}

fn runs_here(manifest: &Manifest) -> Result<()> {
    if manifest.platform != Target::HOST.platform {
        fail!(Incompatible, "the package is for {:.80}, and this is {}", manifest.platform, Target::HOST.platform);
    }
    check_glibc(manifest.glibc)
}

fn check_glibc(needed: Option<Glibc>) -> Result<()> {
    match (needed, Glibc::running()) {
        (Some(needed), Some(here)) if needed > here => {
            fail!(Incompatible, "the package needs glibc {needed}, and this machine has {here}")
        }
        _ => Ok(()),
    }
}

/// Checks that the files are exactly the manifest's, and takes their modes from it.
pub fn check_against_manifest(extracted: &mut Extracted, manifest: &Manifest) -> Result<()> {
    for entry in &manifest.files {
        match extracted.files.get_mut(&entry.path) {
            Some(Content::File { sha256, mode, .. }) if *sha256 == entry.sha256 => *mode = entry.mode,
            Some(_) => fail!(Hash, "{} does not have the SHA-256 in the manifest", entry.path),
            None => fail!(Archive, "{} is in the manifest but not in the archive", entry.path),
        }
    }
    let listed: BTreeSet<&str> = manifest.files.iter().map(|file| &*file.path).chain([Manifest::FILE_NAME]).collect();
    match extracted.files.keys().find(|path| !listed.contains(path.as_str())) {
        Some(extra) => fail!(Archive, "{extra} is in the archive but not in the manifest"),
        None => Ok(()),
    }
}

/// With no manifest, the binaries themselves say which glibc they need and which of them are programs.
fn inspect_foreign(extracted: &mut Extracted) -> Result<()> {
    let archs: BTreeSet<_> = extracted.files.keys().filter_map(|path| Some(variant_tier(path)?.arch())).collect();
    if let Some(other) = archs.first().filter(|_| !archs.contains(&Arch::HOST)) {
        fail!(Incompatible, "the package is for {other}, and this is {}", Target::HOST.platform);
    }
    let binaries = Binaries::read(&extracted.root, Target::HOST.system, Arch::HOST)?;
    for (path, content) in &mut extracted.files {
        if let Content::File { mode, .. } = content
            && binaries.files.get(path).is_some_and(|binary| binary.is_program)
        {
            *mode = 0o755;
        }
    }
    check_glibc(binaries.glibc_floor())
}

fn keep_only(best: &Tier, extracted: &mut Extracted, manifest: Option<Manifest>) -> Result<()> {
    let is_kept = |path: &str| variant_tier(path).is_none_or(|tier| tier == best || tier == Tier::baseline(Arch::HOST));
    for (path, _) in extracted.files.extract_if(.., |path, _| !is_kept(path)) {
        tree::remove(&extracted.root.join(path))?;
    }
    if let Some(mut manifest) = manifest {
        manifest.files.retain(|file| is_kept(&file.path));
        manifest.variants.retain(|variant| is_kept(&variant.path));
        let (path, text) = (extracted.root.join(Manifest::FILE_NAME), manifest.to_toml());
        fs::write(&path, &text)?;
        let content = Content::File { size: text.len() as u64, mode: 0o644, sha256: Sha256::of(text) };
        extracted.files.insert(Manifest::FILE_NAME.to_owned(), content);
    }
    Ok(())
}

/// Makes the files read-only and puts them on the disk, so that a power cut cannot empty an installed file.
fn seal(extracted: &Extracted) -> Result<BTreeMap<String, RecordedFile>> {
    let seal_one = |path: &Path, content: &Content| match *content {
        Content::Link(ref link) => Result::Ok(RecordedFile::Link { link: link.clone() }),
        Content::File { size, mode, sha256 } => {
            let mode = mode & 0o555 | 0o400;
            files::flush(path).map_err(cannot("flush", path))?;
            tree::set_mode(path, mode)?;
            let fingerprint = files::fingerprint(&fs::metadata(path)?);
            Ok(RecordedFile::File { size, mode, sha256, fingerprint })
        }
    };
    let sealed = extracted.files.iter();
    sealed.map(|(path, content)| Ok((path.clone(), seal_one(&extracted.root.join(path), content)?))).collect()
}
