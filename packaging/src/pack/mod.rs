//! Making an archive: build, gather, audit, write, unpack and prove.

mod backends;
mod config;
mod elf;
mod errand;
mod gather;
mod host;
mod identity;
mod project;
mod publish;

pub use config::{CMake, Config, Flavour, Origin};
pub use errand::serve_errand;

use crate::archive::{self, Extraction, Opened};
use crate::audit::{Binaries, audit_for, variant_tier};
use crate::error::fail;
use crate::install::check_against_manifest;
use crate::progress::{step, warn};
use crate::signature::Signer;
use crate::tree::Globs;
use crate::{
    Audit, AuditOptions, Builder, Checked, Error, ErrorKind, FileEntry, Ggml, Limits, Manifest, Progress, Result,
    Sha256, VariantEntry, carried, tree,
};
use errand::{Errand, Runner};
use fs_err::{self as fs, File};
use gather::{App, Stage};
use ggml_fat_builder::Target;
use std::path::{Path, PathBuf};

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "ggml-fat";
const LICENCE: &str = include_str!("../../LICENSE");
/// Where our licence goes when the package is an app's.
const APP_LICENCE: &str = "licences/ggml-fat.txt";
/// What an ordinary build of llama.cpp or whisper.cpp takes from the system, as upstream's releases do.
const USUAL_SYSTEM_LIBRARIES: [&str; 4] = ["gomp", "ssl", "crypto", "curl"];

/// How to pack.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PackOptions {
    /// The folder for the archive. The default is `dist`.
    pub out: PathBuf,
    /// Where the variants and the program come from, and which target the package is for.
    pub builder: Builder,
    /// The `ggml-fat` program of this release, if not the builder's. It is shipped, and does the work that needs a
    /// process of its own.
    pub program: Option<PathBuf>,
    /// Stop on the audit's warnings too.
    pub strict: bool,
    /// A minisign secret key to sign with.
    pub sign_key: Option<PathBuf>,
    /// That key's password.
    pub sign_password: Option<String>,
}

impl Default for PackOptions {
    fn default() -> Self {
        let builder = Builder::new();
        Self { out: "dist".into(), builder, program: None, strict: false, sign_key: None, sign_password: None }
    }
}

/// A finished archive.
#[derive(Clone, Debug, serde::Serialize)]
#[non_exhaustive]
pub struct Packed {
    /// Where it is.
    pub archive: PathBuf,
    /// Its hash.
    pub sha256: Sha256,
    /// Its size.
    pub bytes: u64,
    /// The `ggml-fat` program beside it, if the package has the program.
    pub program: Option<PathBuf>,
    /// What the audit found.
    pub audit: Audit,
    /// The check of the unpacked archive; `None` with upstream's variants, which cannot run without ggml, where ours
    /// are built into the app, and for a target whose programs do not run here.
    pub check: Option<Checked>,
}

/// Makes the archive that `config` describes. On failure nothing is written.
pub fn pack(config: &Config, options: &PackOptions, progress: Progress) -> Result<Packed> {
    let target = options.builder.get_target();
    config.validate(target)?;
    config.archive_file_name(target)?;
    let signer =
        options.sign_key.as_ref().map(|key| Signer::open(key, options.sign_password.as_deref())).transpose()?;
    let (out, scratch) = publish::prepare(&options.out)?;
    let (work, stage) =
        (&scratch.path(), Stage { root: scratch.path().join("package"), system: target.system, arch: target.arch });
    fs::create_dir(&stage.root)?;

    let program = work.join(options.builder.program_name());
    let runner = Runner::find(&program, target);
    if runner.is_none() {
        let variable = target.runner_variable();
        warn(progress, format!("the package will be audited but not run; to run it, set {variable} to an emulator"));
    }
    let job = Job { config, options, progress, work, stage, target, program, runner };
    job.get_program()?;
    let App { identity, backend_folders } = job.gather(&out)?;
    let mut config = config.with_identity(identity);
    let file_name = config.archive_file_name(target)?;
    let backends = job.add_backends(&backend_folders)?;
    job.add_libraries()?;
    config.system_libraries.extend(job.usual_system_libraries()?);
    let job = Job { config: &config, ..job };
    let audit = job.audit()?;
    let manifest = job.describe(backends.ggml, &audit)?;

    step(progress, "archive", format!("Writing {file_name}"));
    let (archive, text) = (work.join(&file_name), manifest.to_toml());
    job.stage.write(Manifest::FILE_NAME, &text)?;
    // The manifest goes first, so that an installer can refuse a tar before it unpacks the rest.
    let own =
        FileEntry { path: Manifest::FILE_NAME.into(), size: text.len() as u64, mode: 0o644, sha256: Sha256::of(text) };
    archive::write(
        config.format,
        config.level,
        &job.stage.root,
        &[&[own][..], &manifest.files].concat(),
        &archive,
        progress,
    )?;
    let check = job.prove(&archive, &manifest, backends.place.as_deref())?;

    let (sha256, bytes) = (Sha256::of_file(&archive)?, fs::metadata(&archive)?.len());
    let program = target.system.program(&format!("{PROGRAM}-{RELEASE}-{}", target.platform));
    let program = config.has_program().then_some(program);
    if let Some(name) = &program {
        // A copy, since a program that has just run may not be writable yet.
        Stage { root: work.into(), ..job.stage }.copy(&job.program, name)?;
        if !config.has_app() {
            carried::append(&archive, &work.join(name))?;
        }
    }
    let names: Vec<_> = program.iter().chain([&file_name]).map(String::as_str).collect();
    publish::publish(work, &names, signer.as_ref(), &out)?;
    let program = program.map(|name| options.out.join(name));
    Ok(Packed { archive: options.out.join(file_name), sha256, bytes, program, audit, check })
}

struct Job<'a> {
    config: &'a Config,
    options: &'a PackOptions,
    progress: Progress<'a>,
    work: &'a Path,
    stage: Stage,
    target: &'static Target,
    program: PathBuf,
    /// `None` if the program does not run here.
    runner: Option<Runner>,
}

impl Job<'_> {
    fn get_program(&self) -> Result<()> {
        if let Some(program) = &self.options.program {
            return Stage { root: self.work.into(), ..self.stage }.copy(program, &self.options.builder.program_name());
        }
        step(self.progress, "build", "Building the ggml-fat program");
        self.options.builder.stage_program(self.work)?;
        Ok(())
    }

    /// Stages all but our libraries.
    fn gather(&self, out: &Path) -> Result<App> {
        let (config, stage) = (self.config, &self.stage);
        let mut app = App::default();
        if let Some(from) = &config.from {
            step(self.progress, "gather", format!("Reading {}", from.display()));
            let opened = Opened::new(from, self.work, self.progress)?;
            let skipped = if from.is_dir() { &[self.work.parent().unwrap_or(self.work), out][..] } else { &[] };
            app = stage.copy_app(config, &opened.root, skipped)?;
        } else if let Some((project, runner)) = config.cmake.as_ref().zip(self.runner.as_ref()) {
            step(self.progress, "build", format!("Building {}", project.source.display()));
            app = stage.copy_app(config, &project::build(config, project, runner, self.work)?, &[])?;
        }
        for (path, from) in &config.extra_files {
            stage.copy_all(from, path)?;
        }
        for licence in &config.licences {
            // Two are often called LICENSE, and then their folders tell them apart.
            let name = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let is_shared = config.licences.iter().filter(|other| name(other) == name(licence)).count() > 1;
            let folder = licence.canonicalize().ok().filter(|_| is_shared).and_then(|path| Some(name(path.parent()?)));
            stage
                .copy_all(licence, &format!("licences/{}", tree::join(&folder.unwrap_or_default(), &name(licence))))?;
        }
        let has_program = config.has_program();
        if has_program {
            let name = self.options.builder.program_name();
            tree::remove(&stage.root.join(&name))?;
            stage.copy(&self.program, &name)?;
        }
        if has_program || config.variants == Origin::GgmlFat {
            stage.write(if config.has_app() { APP_LICENCE } else { "LICENSE" }, LICENCE)?;
        }
        if let Some(backend) = config.flavour.backend().map(|backend| stage.system.library(&format!("ggml-{backend}")))
            && !tree::walk(&stage.root)?.keys().any(|path| tree::file_name(path) == backend)
        {
            fail!(Config, "the flavour is {}, but the app has no {backend}", config.flavour.name());
        }
        Ok(app)
    }

    fn builder(&self) -> Builder {
        self.options.builder.clone().tiers(&self.config.tiers)
    }

    /// What the program's commands need beside them.
    fn add_libraries(&self) -> Result<()> {
        let (builder, root) = (self.builder(), &self.stage.root);
        let or_warn = |staged: std::result::Result<(), _>, commands: &str| match staged {
            Err(ggml_fat_builder::Error::Missing(path)) => {
                warn(
                    self.progress,
                    format!("there is no {}, so {commands} will not work from this package", path.display()),
                );
                Ok(())
            }
            other => other,
        };
        if self.config.has_program() {
            or_warn(builder.stage_stand_in(root).map(drop), "`use`")?;
        }
        if self.config.has_program() && !self.config.has_app() {
            or_warn(builder.stage_linkable(root).map(drop), "`cmake` and `build --sdk`")?;
        }
        Ok(())
    }

    /// Those of the usual ones that a ready app needs and lacks, unless the config lists its own.
    fn usual_system_libraries(&self) -> Result<Vec<String>> {
        if self.config.from.is_none() || !self.config.system_libraries.is_empty() {
            return Ok(Vec::new());
        }
        let usual = Globs::new(&USUAL_SYSTEM_LIBRARIES.map(|name| self.target.system.library(name) + ".*"))?;
        let binaries = Binaries::read(&self.stage.root, self.target.system, self.target.arch)?;
        let mut names: Vec<_> = binaries.files.values().flat_map(|binary| binary.needed.clone()).collect();
        names.retain(|name| usual.matches(name) && binaries.named(name).next().is_none());
        names.sort();
        names.dedup();
        if !names.is_empty() {
            warn(self.progress, format!("the package leaves {} to the system", crate::text::list(&names)));
        }
        Ok(names)
    }

    fn audit(&self) -> Result<Audit> {
        let options = AuditOptions {
            strict: self.options.strict,
            glibc: self.config.glibc,
            system_libraries: self.config.system_libraries.clone(),
            self_dispatching: self.config.self_dispatching.clone(),
        };
        let audit = audit_for(&self.stage.root, Some(self.target), &options, self.progress)?;
        if !audit.passed() {
            let message = format!("the package failed its audit, and was not written\n{audit}");
            return Err(Error::lines(ErrorKind::Check, message));
        }
        for finding in &audit.findings {
            warn(self.progress, finding.to_string());
        }
        Ok(audit)
    }

    fn describe(&self, ggml: Ggml, audit: &Audit) -> Result<Manifest> {
        let (config, mut files, mut variants) = (self.config, Vec::new(), Vec::new());
        for (path, metadata) in tree::walk(&self.stage.root)? {
            if let Some(tier) = variant_tier(&path) {
                let features = tier.features.iter().map(|feature| feature.name().into()).collect();
                let origin = config.origin(tier).name().into();
                variants.push((
                    tier.score(),
                    VariantEntry { tier: tier.name.into(), path: path.clone(), origin, features },
                ));
            }
            let sha256 = Sha256::of_file(&self.stage.root.join(&path))?;
            files.push(FileEntry {
                path,
                size: metadata.len(),
                mode: ggml_fat_platform::files::mode(&metadata),
                sha256,
            });
        }
        variants.sort_by_key(|(score, _)| *score);
        Ok(Manifest {
            format: Manifest::FORMAT,
            name: config.app_name(),
            version: config.app_version().into(),
            platform: self.target.platform.into(),
            flavour: config.flavour.name().into(),
            packer: RELEASE.into(),
            glibc: audit.glibc,
            system_libraries: config.system_libraries.clone(),
            self_dispatching: config.self_dispatching.clone(),
            ggml,
            variants: variants.into_iter().map(|(_, variant)| variant).collect(),
            files,
        })
    }

    /// Unpacks the archive as an installer would, and computes with the best tier of what is at `ours`.
    fn prove(&self, archive: &Path, manifest: &Manifest, ours: Option<&str>) -> Result<Option<Checked>> {
        step(self.progress, "check", "Unpacking it afresh, and running its best variant");
        tree::remove(&self.stage.root)?;
        let folder = self.work.join("unpacked");
        fs::create_dir(&folder)?;
        let limits = Limits { bytes: u64::MAX, entries: u64::MAX };
        let extraction =
            Extraction { limits, system: self.target.system, progress: self.progress, accept: &|_| Ok(()) };
        let mut extracted = extraction.run(&File::open(archive)?, &folder)?;
        check_against_manifest(&mut extracted, manifest)?;
        let check = |(place, runner): (&str, _)| {
            let errand = Errand::Check(extracted.root.join(place));
            let checked: Checked = errand.run(runner, self.work, &[])?;
            // An emulator's speed says nothing.
            Ok(Checked { speed_over_x64: checked.speed_over_x64.filter(|_| self.target.is_native()), ..checked })
        };
        ours.zip(self.runner.as_ref()).map(check).transpose()
    }
}
