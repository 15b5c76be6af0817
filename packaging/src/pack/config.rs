//! `fat.toml`: what to pack.

use super::identity::Identity;
use crate::error::{error, fail};
use crate::{Error, ErrorKind, Format, Glibc, Result, text};
use ggml_fat_builder::Target;
use ggml_fat_tiers::{Arch, Tier};
use serde::de::Error as _;
use serde::{Deserialize, Deserializer, Serialize};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

/// What to pack. The default is the variants and the `ggml-fat` program. `docs/packaging.md` describes each key.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Config {
    /// The version of this format; 1 if absent.
    #[serde(rename = "config-version")]
    schema: Option<u32>,
    /// The app's name.
    pub name: Option<String>,
    /// The app's version.
    pub version: Option<String>,
    /// The GPU backend that comes with it, if any.
    #[serde(alias = "flavor")]
    pub flavour: Flavour,
    /// The tiers; all if empty.
    #[serde(deserialize_with = "tiers")]
    pub tiers: Vec<&'static Tier>,
    /// Whose CPU variants to pack.
    pub variants: Origin,
    /// Tiers that we do not build, such as sapphirerapids, for which the app's own variant stays beside ours.
    #[serde(deserialize_with = "tiers")]
    pub keep_tiers: Vec<&'static Tier>,
    /// The folder in the package that they go in, if not where the app's own were.
    pub variants_folder: Option<String>,
    /// The archive's format.
    pub format: Format,
    /// How hard to compress, if not as the format's own tool does.
    pub level: Option<u32>,
    /// The archive's name without its extension, with `{name}`, `{version}`, `{platform}` and `{flavour}` filled in.
    pub archive_name: Option<String>,
    /// The app, as a folder or an archive.
    pub from: Option<PathBuf>,
    /// The app, as a project to build.
    pub cmake: Option<CMake>,
    /// Globs for the app's files to keep; all if empty.
    pub files: Vec<String>,
    /// Globs for the app's files to leave out.
    pub exclude: Vec<String>,
    /// More files and folders, by their path in the package.
    pub extra_files: BTreeMap<String, PathBuf>,
    /// Licence files, which go in `licences/`.
    #[serde(alias = "licenses")]
    pub licences: Vec<PathBuf>,
    /// Whether to include the `ggml-fat` program, and to leave one beside the archive. By default it is there only when there is no app.
    pub program: Option<bool>,
    /// Globs for the needed libraries that may be left to the system.
    pub system_libraries: Vec<String>,
    /// Globs for the binaries that run only on CPUs that can run them.
    pub self_dispatching: Vec<String>,
    /// The package must run on this glibc.
    pub glibc: Option<Glibc>,
    /// Globs for the operators and types of the app's ggml that our variants may lack.
    pub accept_missing: Vec<String>,
    /// Do not load the app's ggml to ask whether it accepts our variants.
    pub skip_ggml_check: bool,
}

/// A CMake project.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct CMake {
    /// The folder with its `CMakeLists.txt`.
    pub source: PathBuf,
    /// The targets to build; all if empty.
    pub targets: Vec<String>,
    /// Cache variables, which replace ours.
    #[serde(deserialize_with = "defines")]
    pub defines: BTreeMap<String, String>,
    /// A folder to build in and keep, so that the next build is quick.
    pub build_folder: Option<PathBuf>,
}

/// Defines an enum that is read from a word in any letter case.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident, $what:literal, $first:ident $first_word:literal $(, $other:ident $word:literal)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
        #[serde(try_from = "String")]
        #[non_exhaustive]
        pub enum $name {
            #[doc = concat!("`", $first_word, "`")]
            #[default]
            $first,
            $(#[doc = concat!("`", $word, "`")] $other,)*
        }

        impl $name {
            /// The word for it.
            pub const fn name(self) -> &'static str {
                match self { Self::$first => $first_word, $(Self::$other => $word,)* }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(word: &str) -> Result<Self> {
                let all = [Self::$first, $(Self::$other),*];
                let found = all.into_iter().find(|one| one.name().eq_ignore_ascii_case(word.trim()));
                found.ok_or_else(|| error!(Config, "unknown {} {word:?}; use {}", $what, text::list(all.map(Self::name))))
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(word: String) -> Result<Self> {
                word.parse()
            }
        }
    };
}

words!(
    /// The GPU backend that a package comes with.
    Flavour, "flavour", Cpu "cpu", Rocm "rocm", Cuda "cuda", Vulkan "vulkan"
);
words!(
    /// Whose CPU variants a package holds.
    Origin, "origin of variants", GgmlFat "ggml-fat", Upstream "upstream"
);

impl Flavour {
    /// ggml's name for the backend, as in `ggml-hip` and `GGML_HIP`.
    pub(crate) fn backend(self) -> Option<&'static str> {
        match self {
            Self::Cpu => None,
            Self::Rocm => Some("hip"),
            other => Some(other.name()),
        }
    }
}

fn tiers<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Vec<&'static Tier>, D::Error> {
    let ours = || text::list(Arch::ALL.into_iter().flat_map(Tier::ours));
    let unknown = |name: &str| D::Error::custom(format!("unknown tier {name:?}; the tiers are {}", ours()));
    let names = Vec::<String>::deserialize(deserializer)?;
    names.iter().map(|name| Tier::named_anywhere(name.trim()).ok_or_else(|| unknown(name))).collect()
}

fn defines<'de, D: Deserializer<'de>>(deserializer: D) -> std::result::Result<BTreeMap<String, String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a define is text, a whole number, true, false or a list of texts")]
    enum Value {
        Text(String),
        Switch(bool),
        Number(i64),
        List(Vec<String>),
    }
    let text = |value| match value {
        Value::Text(text) => text,
        Value::Switch(on) => if on { "ON" } else { "OFF" }.into(),
        Value::Number(number) => number.to_string(),
        Value::List(items) => items.join(";"),
    };
    Ok(BTreeMap::<String, Value>::deserialize(deserializer)?
        .into_iter()
        .map(|(key, value)| (key, text(value)))
        .collect())
}

impl Config {
    /// Reads a `fat.toml`. Its paths are relative to its folder.
    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(rename = "config-version")]
            version: Option<u32>,
        }
        let text = text::read(path)?;
        let malformed = |cause: toml::de::Error| Error::lines(ErrorKind::Config, cause).within(path.display());
        if let Header { version: Some(version @ (0 | 2..)) } = toml::from_str(&text).map_err(malformed)? {
            fail!(Config, "{}: config-version is {version}, and this ggml-fat reads 1", path.display());
        }
        let mut config: Self = toml::from_str(&text).map_err(malformed)?;
        let folder = path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."));
        let project =
            config.cmake.iter_mut().flat_map(|cmake| cmake.build_folder.iter_mut().chain([&mut cmake.source]));
        for path in project.chain(&mut config.from).chain(&mut config.licences).chain(config.extra_files.values_mut()) {
            *path = folder.join(&path);
        }
        Ok(config)
    }

    pub(crate) fn has_app(&self) -> bool {
        self.from.is_some() || self.cmake.is_some()
    }

    pub(crate) fn has_program(&self) -> bool {
        self.program.unwrap_or(!self.has_app())
    }

    /// Whose variant of a tier is packed.
    pub(crate) fn origin(&self, tier: &Tier) -> Origin {
        if self.keep_tiers.contains(&tier) { Origin::Upstream } else { self.variants }
    }

    /// Whether any of the app's own variants are packed.
    pub(crate) fn keeps_variants(&self) -> bool {
        self.variants == Origin::Upstream || !self.keep_tiers.is_empty()
    }

    /// Refuses what would otherwise fail only after a long build.
    pub(crate) fn validate(&self, target: &Target) -> Result<()> {
        if self.cmake.is_some() && !target.is_native() {
            fail!(Config, "[cmake] builds only for this machine; build the app for {target}, and give it with --from");
        }
        for (key, value) in [("name", &self.name), ("version", &self.version)] {
            if value.as_ref().is_some_and(|value| value.trim().is_empty()) {
                fail!(Config, "{key} is empty; give one, or leave it out for the default");
            }
        }
        let levels = self.format.levels();
        if let Some(level) = self.level.filter(|level| !levels.contains(level)) {
            fail!(Config, "the level is {level}, and {} takes {} to {}", self.format, levels.start(), levels.end());
        }
        if self.from.is_some() && self.cmake.is_some() {
            fail!(Config, "the app comes from `from` or from [cmake], not from both");
        }
        if !self.has_app() && (self.keeps_variants() || self.flavour != Flavour::Cpu) {
            fail!(Config, "upstream's variants and GPU backends come with an app; give --from or [cmake]");
        }
        let (ours, lowest) = (Tier::ours(target.arch), Tier::baseline(target.arch));
        if let Some(tier) = self.tiers.iter().chain(&self.keep_tiers).find(|tier| tier.arch() != target.arch) {
            fail!(Config, "{tier} is a tier of {}; those for {target} are {}", tier.arch(), text::list(ours));
        }
        if !self.tiers.is_empty() && !self.tiers.contains(&lowest) {
            fail!(Config, "the tiers must include {lowest}, or the oldest CPUs have no backend");
        }
        if let Some(tier) = self.tiers.iter().find(|tier| self.variants == Origin::GgmlFat && !ours.contains(tier)) {
            fail!(Config, "only upstream builds {tier}, so list it under keep-tiers; ours are {}", text::list(ours));
        }
        if let Some(tier) = self.keep_tiers.iter().find(|tier| ours.contains(tier)) {
            fail!(Config, "keep-tiers is for tiers that we do not build, and {tier} is one of ours");
        }
        let project = self.cmake.as_ref().map(|cmake| cmake.source.join("CMakeLists.txt"));
        let mut inputs = self.from.iter().chain(&project).chain(&self.licences).chain(self.extra_files.values());
        match inputs.find(|path| !path.exists()) {
            Some(path) => fail!(Config, "{} does not exist", path.display()),
            None => Ok(()),
        }
    }

    /// The same, with what the app says of itself where this says nothing.
    pub(super) fn with_identity(&self, found: Identity) -> Self {
        Self { name: self.name.clone().or(found.name), version: self.version.clone().or(found.version), ..self.clone() }
    }

    pub(crate) fn app_name(&self) -> String {
        self.name.clone().unwrap_or_else(|| "ggml-fat".into())
    }

    /// An app's version is never taken to be ours.
    fn known_version(&self) -> Option<&str> {
        self.version.as_deref().or((!self.has_app()).then_some(super::RELEASE))
    }

    pub(crate) fn app_version(&self) -> &str {
        self.known_version().unwrap_or("unknown")
    }

    pub(crate) fn archive_file_name(&self, target: &Target) -> Result<String> {
        let version = if self.known_version().is_some() { "-{version}" } else { "" };
        let flavour = if self.flavour == Flavour::Cpu { "" } else { "-{flavour}" };
        let default = ["{name}", version, "-{platform}", flavour].concat();
        let (mut rest, mut name) = (self.archive_name.as_deref().unwrap_or(&default), String::new());
        while let Some((before, after)) = rest.split_once('{') {
            let (field, after) = after.split_once('}').unwrap_or((after, ""));
            name += before;
            name += &match field {
                "name" => self.app_name(),
                "version" => self.app_version().into(),
                "platform" => target.platform.into(),
                "flavour" | "flavor" => self.flavour.name().into(),
                _ => fail!(
                    Config,
                    "archive-name has {{{field}}}; it takes {{name}}, {{version}}, {{platform}}, {{flavour}}"
                ),
            };
            rest = after;
        }
        name += rest;
        let is_unfit = target.system.path_fault(&format!("{name}.{}", self.format)).is_some();
        if is_unfit || name.is_empty() || name.contains(['/', '\\']) || name.contains(char::is_control) {
            fail!(Config, "{name:?} cannot be the archive's name; check name, version and archive-name");
        }
        Ok(format!("{name}.{}", self.format))
    }
}
