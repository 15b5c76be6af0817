//! Making an archive: build, gather, audit, write, unpack and prove.

mod config;
mod errand;
mod gather;
mod host;
mod project;
mod publish;

pub use config::{CMake, Config, Flavour, Origin};
pub use errand::serve_errand;

use crate::archive::{self, Extraction, Opened};
use crate::audit::{Binaries, audit_for, is_cpu_backend, variant_tier};
use crate::error::{IoContext, fail};
use crate::install::check_against_manifest;
use crate::progress::{step, warn};
use crate::signature::Signer;
use crate::{
    Audit, AuditOptions, Builder, Checked, Error, ErrorKind, FileEntry, Ggml, Limits, Manifest, Progress, Result,
    Sha256, VariantEntry, tree,
};
use errand::{Errand, Runner};
use gather::Stage;
use ggml_fat_builder::Target;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const PROGRAM: &str = "ggml-fat";
const LICENCE: &str = include_str!("../../LICENSE");
/// Where our licence goes when the package is an app's.
const APP_LICENCE: &str = "licences/ggml-fat.txt";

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
    /// The `ggml-fat` program beside it.
    pub program: PathBuf,
    /// What the audit found.
    pub audit: Audit,
    /// The check of the unpacked archive; `None` with upstream's variants, which cannot run without ggml, and for a
    /// target whose programs do not run here.
    pub check: Option<Checked>,
}

/// Makes the archive that `config` describes. On failure nothing is written.
pub fn pack(config: &Config, options: &PackOptions, progress: Progress) -> Result<Packed> {
    let target = options.builder.get_target();
    config.validate(target)?;
    let file_name = config.archive_file_name(target)?;
    let signer =
        options.sign_key.as_ref().map(|key| Signer::open(key, options.sign_password.as_deref())).transpose()?;
    let (out, scratch) = publish::prepare(&options.out)?;
    let (work, stage) =
        (&scratch.path(), Stage { root: scratch.path().join("package"), system: target.system, arch: target.arch });
    fs::create_dir(&stage.root).cannot("create", &stage.root)?;

    let program = work.join(options.builder.program_name());
    let runner = Runner::find(&program, target);
    if runner.is_none() {
        let variable = target.runner_variable();
        warn(progress, format!("the package will be audited but not run; to run it, set {variable} to an emulator"));
    }
    let job = Job { config, options, progress, work, stage, target, program, runner };
    job.get_program()?;
    let folders = job.gather(&out)?;
    let ggml = job.add_variants(&folders)?;
    job.add_stand_in()?;
    let audit = job.audit()?;
    let manifest = job.describe(ggml, &audit)?;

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
    let check = job.prove(&archive, &manifest)?;

    let (sha256, bytes) = (Sha256::of_file(&archive)?, fs::metadata(&archive).cannot("read", &archive)?.len());
    let program = target.system.program(&format!("{PROGRAM}-{RELEASE}-{}", target.platform));
    tree::rename(&job.program, &work.join(&program))?;
    publish::publish(work, &[&program, &file_name], signer.as_ref(), &out)?;
    Ok(Packed { archive: options.out.join(file_name), sha256, bytes, program: options.out.join(program), audit, check })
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

    /// Stages all but our variants. Returns the folders where the app had CPU backends.
    fn gather(&self, out: &Path) -> Result<BTreeSet<String>> {
        let (config, stage) = (self.config, &self.stage);
        let mut folders = BTreeSet::new();
        if let Some(from) = &config.from {
            step(self.progress, "gather", format!("Reading {}", from.display()));
            let app = Opened::new(from, self.work, self.progress)?;
            let skipped = if from.is_dir() { &[self.work.parent().unwrap_or(self.work), out][..] } else { &[] };
            folders = stage.copy_app(config, &app.root, skipped)?;
        } else if let Some((project, runner)) = config.cmake.as_ref().zip(self.runner.as_ref()) {
            step(self.progress, "build", format!("Building {}", project.source.display()));
            folders = stage.copy_app(config, &project::build(config, project, runner, self.work)?, &[])?;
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
        Ok(folders)
    }

    fn add_variants(&self, replaced: &BTreeSet<String>) -> Result<Ggml> {
        let (config, root) = (self.config, &self.stage.root);
        let present: Vec<_> = tree::walk(root)?.keys().filter_map(|path| variant_tier(path)).collect();
        let mut kept =
            config.tiers.iter().chain(&config.keep_tiers).filter(|tier| config.origin(tier) == Origin::Upstream);
        if let Some(tier) = kept.find(|tier| !present.contains(tier)) {
            fail!(Config, "the app has no {}", self.options.builder.file_name(tier));
        }
        if config.variants == Origin::Upstream {
            return Ok(Ggml::default());
        }
        let binaries = Binaries::read(root, self.target.system, self.target.arch)?;
        if let Some((path, _)) =
            binaries.files.iter().find(|(_, file)| file.needed.iter().any(|name| is_cpu_backend(name)))
        {
            fail!(Incompatible, "{path} is linked to its own CPU backend; build the app with GGML_BACKEND_DL=ON");
        }
        // ggml looks beside the program.
        let beside_program = binaries.files.iter().find(|(_, binary)| binary.is_program).map(|(path, _)| path);
        let default = beside_program.or(binaries.exporting("ggml_backend_load")).map_or("", |path| tree::folder(path));
        let folders = match &config.variants_folder {
            Some(folder) => vec![gather::inside(folder)?],
            None if replaced.is_empty() => vec![default.to_owned()],
            None => replaced.iter().cloned().collect(),
        };
        step(self.progress, "build", "Getting the variants");
        let builder = self.options.builder.clone().tiers(&config.tiers);
        for folder in &folders {
            builder.stage(root.join(folder))?;
        }
        let runner = self.runner.as_ref().filter(|_| config.has_app() && !config.skip_ggml_check);
        let app =
            runner.map(|runner| host::check(config, &binaries, root, &folders[0], runner, self.work, self.progress));
        let (oldest, newest) = (Some(ggml_fat_api::OLDEST_GGML.into()), Some(ggml_fat_api::NEWEST_GGML.into()));
        Ok(Ggml { oldest, newest, app: app.transpose()?.flatten() })
    }

    /// The program's `use` and `run` need it beside them.
    fn add_stand_in(&self) -> Result<()> {
        if self.config.has_program() {
            match self.options.builder.stage_stand_in(&self.stage.root) {
                Err(ggml_fat_builder::Error::Missing(path)) => {
                    warn(
                        self.progress,
                        format!("there is no {}, so `use` will not work from this package", path.display()),
                    );
                }
                staged => drop(staged?),
            }
        }
        Ok(())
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

    /// Unpacks the archive as an installer would, and computes with its best variant.
    fn prove(&self, archive: &Path, manifest: &Manifest) -> Result<Option<Checked>> {
        step(self.progress, "check", "Unpacking it afresh, and running its best variant");
        tree::remove(&self.stage.root)?;
        let folder = self.work.join("unpacked");
        fs::create_dir(&folder).cannot("create", &folder)?;
        let limits = Limits { bytes: u64::MAX, entries: u64::MAX };
        let extraction =
            Extraction { limits, system: self.target.system, progress: self.progress, accept: &|_| Ok(()) };
        let mut extracted = extraction.run(&File::open(archive).cannot("open", archive)?, &folder)?;
        check_against_manifest(&mut extracted, manifest)?;
        let ours = manifest.variants.first().filter(|_| self.config.variants == Origin::GgmlFat);
        let check = |(variant, runner): (&VariantEntry, _)| {
            let errand = Errand::Check(extracted.root.join(tree::folder(&variant.path)));
            let checked: Checked = errand.run(runner, self.work, &[])?;
            // An emulator's speed says nothing.
            Ok(Checked { speed_over_x64: checked.speed_over_x64.filter(|_| self.target.is_native()), ..checked })
        };
        ours.zip(self.runner.as_ref()).map(check).transpose()
    }
}
