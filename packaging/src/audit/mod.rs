//! Examining a package without running any of it.
//!
//! What is particular to an object format or to an architecture has a module of its own.

mod aarch64;
mod binaries;
mod built_in;
mod code;
mod elf;
mod pe;
mod report;
mod rules;
mod tables;
mod x86_64;

pub(crate) use binaries::{Binaries, is_cpu_backend, starts_a_binary, variant_tier};
use report::Notes;
pub use report::{Audit, Check, Finding, Severity};
pub(crate) use tables::Tables;

use crate::archive::Opened;
use crate::error::fail;
use crate::progress::step;
use crate::tree::Globs;
use crate::{Event, Glibc, Manifest, Progress, Result, Sha256, text, tree};
use binaries::{Binary, Kind};
use ggml_fat_platform::target::{System, Target};
use ggml_fat_tiers::{Arch, Tier};
use std::collections::BTreeSet;
use std::path::Path;

/// What every variant exports; ours add the last.
const EXPORTS: [&str; 3] = ["ggml_backend_init", "ggml_backend_score", "ggml_fat_api"];

/// The largest pages that Linux has on Arm.
const ARM_PAGE: u64 = 64 << 10;

/// What the audit allows, on top of what the package's manifest does.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AuditOptions {
    /// Count warnings as errors.
    pub strict: bool,
    /// The package must run on this glibc.
    pub glibc: Option<Glibc>,
    /// Globs for the needed libraries that may be left to the system.
    pub system_libraries: Vec<String>,
    /// Globs for the binaries that may use any instruction, since they run only where they can.
    pub self_dispatching: Vec<String>,
}

/// Audits a folder or an archive. Faults in the package are findings; an `Err` means that it could not be read.
pub fn audit(path: &Path, options: &AuditOptions, progress: Progress) -> Result<Audit> {
    audit_for(path, None, options, progress)
}

/// As [`audit`], for a package whose target may be known.
pub(crate) fn audit_for(
    path: &Path,
    target: Option<&Target>,
    options: &AuditOptions,
    progress: Progress,
) -> Result<Audit> {
    let opened = Opened::new(path, &std::env::temp_dir(), progress)?;
    let (root, manifest) = (&opened.root, Manifest::find(&opened.root)?);
    let binaries = target.map_or_else(|| Binaries::find(root), |it| Binaries::read(root, it.system, it.arch))?;
    if binaries.is_empty() {
        fail!(Check, "{} holds no program or library for Linux or Windows", path.display());
    }
    let (mut options, mut audit) = (options.clone(), Audit::new(&binaries, options.strict));
    if let Some(manifest) = &manifest {
        options.system_libraries.extend_from_slice(&manifest.system_libraries);
        options.self_dispatching.extend_from_slice(&manifest.self_dispatching);
        check_manifest(&mut audit, root, manifest)?;
    }
    for link in &opened.zip_links {
        audit.about(link).warning(Check::Link, "is a link, which Python and .NET extract from a zip as a text file");
    }
    check_files(&mut audit, &binaries, options.glibc);
    match binaries.system {
        System::Linux => elf::linking::check(&mut audit, &binaries, &Globs::new(&options.system_libraries)?),
        System::Windows => pe::linking::check(&mut audit, &binaries, &options.system_libraries)?,
    }

    let exempt = Globs::new(&options.self_dispatching)?;
    step(progress, "audit", format!("Auditing {} binaries", binaries.files.len()));
    for (done, (path, binary)) in (1..).zip(&binaries.files) {
        if variant_tier(path).is_some() || !exempt.matches(path) {
            check_code(&mut audit.about(path), &root.join(path), binary, binaries.system)?;
        }
        progress(Event::Progress { done, total: Some(binaries.files.len() as u64) });
    }
    audit.findings.sort();
    audit.findings.dedup();
    Ok(audit)
}

fn check_code(notes: &mut Notes, path: &Path, binary: &Binary, system: System) -> Result<()> {
    let code = match system {
        System::Linux => elf::read_code(path)?,
        System::Windows => pe::read_code(path)?,
    };
    match (code, variant_tier(&path.file_name().unwrap_or_default().to_string_lossy())) {
        (Err(cause), _) => notes.error(Check::Damaged, format!("is damaged: {cause}")),
        (Ok(code), Some(tier)) if tier.arch() != code.arch => {
            notes.error(Check::Damaged, format!("is not for {}", tier.arch()));
        }
        (Ok(code), Some(tier)) => rules::check_variant(notes, &code, tier, binary.is_ours()),
        (Ok(code), None) if binary.is_single() => rules::check_single(notes, &code),
        (Ok(code), None) => rules::check_app(notes, code, &binary.built_in),
    }
    Ok(())
}

fn check_files(audit: &mut Audit, binaries: &Binaries, glibc: Option<Glibc>) {
    let arch = binaries.arch;
    for (path, kind) in &binaries.rejects {
        let mut notes = audit.about(path);
        match kind {
            Kind::Damaged(cause) => notes.error(Check::Damaged, format!("is damaged or cut short: {cause}")),
            Kind::Opaque(why) if variant_tier(path).is_some() => notes.error(Check::Damaged, *why),
            Kind::Opaque(why) => notes.warning(Check::Damaged, format!("{why}, so it was not audited")),
            Kind::Foreign if variant_tier(path).is_some() => notes.error(Check::Damaged, format!("is not for {arch}")),
            Kind::Foreign => notes.warning(Check::Damaged, format!("is not for {arch}, so it was not audited")),
            _ => notes.error(Check::Damaged, "is not a shared library"),
        }
    }
    let required = binaries.required();
    for (path, binary) in &binaries.files {
        let mut notes = audit.about(path);
        if let Some((needed, allowed)) = binary.glibc.zip(glibc).filter(|(needed, allowed)| needed > allowed) {
            let severity = if required.contains(path) { Severity::Error } else { Severity::Warning };
            notes.add(severity, Check::Glibc, format!("needs glibc {needed}, but must run on {allowed}"));
        }
        if let Some(page) = binary.greatest_page.filter(|&page| arch == Arch::Aarch64 && page < ARM_PAGE) {
            let severity = if required.contains(path) { Severity::Error } else { Severity::Warning };
            let fault =
                format!("loads only with pages of up to {page} bytes; link it with -z max-page-size={ARM_PAGE}");
            notes.add(severity, Check::PageSize, fault);
        }
        if variant_tier(path).is_some() {
            for missing in EXPORTS[..2].iter().filter(|name| !binary.exports.contains(**name)) {
                notes.error(Check::Exports, format!("does not export {missing}"));
            }
            let extra: Vec<_> = binary.exports.iter().filter(|name| !EXPORTS.contains(&name.as_str())).collect();
            if binary.is_ours() && !extra.is_empty() {
                notes.warning(Check::Exports, format!("also exports {}", text::list(extra.iter().take(5))));
            }
        }
    }

    let variants = || binaries.files.keys().filter(|path| variant_tier(path).is_some());
    let folders: BTreeSet<_> = variants().map(|path| tree::folder(path)).collect();
    let lowest = binaries.system.library(&format!("ggml-cpu-{}", Tier::baseline(arch)));
    for baseline in folders.iter().map(|folder| tree::join(folder, &lowest)) {
        if !binaries.files.contains_key(&baseline) {
            audit.about(&baseline).error(Check::BaselineTier, "is missing, so the oldest CPUs have no backend");
        }
    }
    if folders.is_empty() && !binaries.tiers().contains(&Tier::baseline(arch)) {
        audit.about(&lowest).error(Check::BaselineTier, "is missing, as is every other CPU variant");
    }
}

fn check_manifest(audit: &mut Audit, root: &Path, manifest: &Manifest) -> Result<()> {
    let mut present = tree::walk(root)?;
    present.remove(Manifest::FILE_NAME);
    for file in &manifest.files {
        if present.remove(&file.path).is_none() {
            audit.about(&file.path).error(Check::Manifest, "is in the manifest, but not in the package");
        } else if Sha256::of_file(&root.join(&file.path)).ok() != Some(file.sha256) {
            audit.about(&file.path).error(Check::Manifest, "does not have the SHA-256 in the manifest");
        }
    }
    for extra in present.keys() {
        audit.about(extra).warning(Check::Manifest, "is not in the manifest");
    }
    if let Some((needed, stated)) = audit.glibc.zip(manifest.glibc).filter(|(needed, stated)| needed > stated) {
        audit
            .about(Manifest::FILE_NAME)
            .error(Check::Glibc, format!("promises glibc {stated}, but {needed} is needed"));
    }
    Ok(())
}
