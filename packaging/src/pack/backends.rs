//! Giving the app our CPU backend, in the form that it takes one.

use super::{Job, Origin, gather, host};
use crate::audit::{Binaries, is_cpu_backend, variant_tier};
use crate::error::fail;
use crate::progress::step;
use crate::{Ggml, Result, tree};
use std::collections::BTreeSet;

/// What the package has of ours.
#[derive(Default)]
pub struct Backends {
    pub ggml: Ggml,
    /// A folder of variants, or a library of every tier. None if there is no such file to load.
    pub place: Option<String>,
}

impl Job<'_> {
    /// `replaced` has the folders where the app had CPU backends.
    pub(super) fn add_backends(&self, replaced: &BTreeSet<String>) -> Result<Backends> {
        let (config, root) = (self.config, &self.stage.root);
        let present: Vec<_> = tree::walk(root)?.keys().filter_map(|path| variant_tier(path)).collect();
        let mut kept =
            config.tiers.iter().chain(&config.keep_tiers).filter(|tier| config.origin(tier) == Origin::Upstream);
        if let Some(tier) = kept.find(|tier| !present.contains(tier)) {
            fail!(Config, "the app has no {}", self.options.builder.file_name(tier));
        }
        if config.variants == Origin::Upstream {
            return Ok(Backends::default());
        }
        let binaries = Binaries::read(root, self.target.system, self.target.arch)?;
        let needed = binaries.files.values().flat_map(|binary| &binary.needed);
        let linked: BTreeSet<_> = needed.filter(|name| is_cpu_backend(name)).collect();
        let mut apps = binaries.files.iter().filter(|(path, _)| **path != self.options.builder.program_name());
        let place = if !linked.is_empty() {
            Some(self.add_single(&linked, replaced)?)
        } else if replaced.is_empty() && apps.any(|(_, binary)| !binary.built_in.tiers.is_empty()) {
            None
        } else {
            Some(self.add_variants(&binaries, replaced)?)
        };
        let runner = self.runner.as_ref().filter(|_| config.has_app() && !config.skip_ggml_check);
        let check = |(runner, place): (_, &String)| {
            host::check(config, &binaries, root, place, runner, self.work, self.progress)
        };
        let app = runner.zip(place.as_ref()).map(check).transpose()?.flatten();
        let (oldest, newest) =
            (Some(ggml_fat_sys::api::OLDEST_GGML.into()), Some(ggml_fat_sys::api::NEWEST_GGML.into()));
        Ok(Backends { ggml: Ggml { oldest, newest, app }, place })
    }

    /// Puts the library of every tier where the app's linked CPU backend was, under the names that it is needed by.
    fn add_single(&self, names: &BTreeSet<&String>, replaced: &BTreeSet<String>) -> Result<String> {
        let paths: Vec<_> =
            replaced.iter().flat_map(|folder| names.iter().map(|name| tree::join(folder, name))).collect();
        let Some(first) = paths.first() else {
            fail!(Incompatible, "the app is linked to {}, which it does not hold", crate::text::list(names));
        };
        step(self.progress, "build", "Getting the library of every tier");
        for path in &paths {
            self.builder().stage_stand_in_as(self.stage.root.join(tree::folder(path)), tree::file_name(path))?;
        }
        Ok(first.clone())
    }

    fn add_variants(&self, binaries: &Binaries, replaced: &BTreeSet<String>) -> Result<String> {
        let mut sealed = binaries.files.iter().filter(|(_, binary)| binary.built_in.upstream && replaced.is_empty());
        if let Some((path, _)) = sealed.next().filter(|_| self.config.variants_folder.is_none()) {
            let fault =
                "has ggml's own CPU backend in it, which is built for one kind of CPU alone and cannot be replaced";
            fail!(Incompatible, "{path} {fault}; {}", host::REBUILD);
        }
        // ggml looks beside the program.
        let beside_program = binaries.files.iter().find(|(_, binary)| binary.is_program).map(|(path, _)| path);
        let default = beside_program.or(binaries.exporting("ggml_backend_load")).map_or("", |path| tree::folder(path));
        let mut folders = match &self.config.variants_folder {
            Some(folder) => vec![gather::inside(folder)?],
            None if replaced.is_empty() => vec![default.to_owned()],
            None => replaced.iter().cloned().collect(),
        };
        step(self.progress, "build", "Getting the variants");
        for folder in &folders {
            self.builder().stage(self.stage.root.join(folder))?;
        }
        Ok(folders.remove(0))
    }
}
