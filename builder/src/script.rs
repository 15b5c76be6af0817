//! Staging from a downstream package's build script.

use crate::cargo::Source;
use crate::dependency::CARRIED;
use crate::{Builder, Error, PREBUILT, SYSROOT, Target, key, stage};
use ggml_fat_platform::names;
use std::fmt::Write;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::{env, time::SystemTime};

/// What the libraries are made from, in a workspace.
const INPUTS: [&str; 6] = ["Cargo.lock", "Cargo.toml", "cpu-variants", "ggml-sys", "loader", "platform"];

/// Where this crate was compiled from. Only this feature records that, which must stay out of the shipped program.
fn own_source() -> Source {
    let package = Path::new(env!("CARGO_MANIFEST_DIR"));
    let parent = package.with_file_name("");
    let (workspace, is_vendored) = (package.join(CARRIED), package.join(".cargo-checksum.json").is_file());
    if workspace.is_dir() {
        Source::Carried { workspace, vendor: is_vendored.then_some(parent) }
    } else if is_vendored {
        Source::Vendored(parent)
    } else {
        Source::Workspace(parent)
    }
}

fn variable(name: &'static str) -> Result<PathBuf, Error> {
    env::var_os(name).map(PathBuf::from).ok_or(Error::NotBuildScript(name))
}

fn watch(path: &Path) {
    println!("cargo::rerun-if-changed={}", path.display());
}

/// The folder that has the profile's `build` and `deps`. `OUT_DIR` is `build/<package and hash>/out` in it.
fn profile_folder() -> Result<PathBuf, Error> {
    let out = variable("OUT_DIR")?;
    let folder = out.ancestors().find(|folder| folder.ends_with("build")).and_then(Path::parent);
    folder.map(PathBuf::from).ok_or(Error::NotBuildScript("OUT_DIR"))
}

/// Where Cargo puts the finished programs, which is elsewhere if it has a build folder apart from its target folder.
///
/// A build script is told only through its library path, where the host's folder of programs comes just before the
/// host's `deps`.
fn binaries_folder(profile: &Path, triple: &str) -> PathBuf {
    let (name, mut root) = (profile.file_name().unwrap_or_default(), profile.with_file_name(""));
    let is_cross = root.ends_with(triple) && root.pop();
    let path = env::var_os(names::LIBRARY_PATH_VARIABLE).unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&path).collect();
    match folders.windows(2).find(|pair| pair[1] == root.join(name).join("deps") && pair[0].ends_with(name)) {
        Some(pair) if is_cross => pair[0].with_file_name(triple).join(name),
        Some(pair) => pair[0].clone(),
        None => profile.into(),
    }
}

impl Builder {
    /// For a build script: puts the libraries beside the binaries of the package that is being built, and beside
    /// its tests and examples, where the loader looks. Returns the binaries' folder.
    pub fn stage_beside_binary(self) -> Result<PathBuf, Error> {
        let (builder, profile) = (self.for_script()?, profile_folder()?);
        let binaries = binaries_folder(&profile, builder.target.triple);
        println!("cargo::rerun-if-env-changed=CARGO_TARGET_DIR");
        for (from, tier) in builder.libraries()?.iter().zip(builder.get_tiers()) {
            let name = builder.file_name(tier);
            stage::place(from, &profile.join("deps"), &name)?;
            stage::place(from, &binaries.join("examples"), &name)?;
            let staged = stage::place(from, &binaries, &name)?;
            // The target folder can be emptied while the build folder stays. Cargo would take a new file for a change.
            if binaries != profile && backdate(&staged).is_ok() {
                watch(&staged);
            }
        }
        Ok(binaries)
    }

    /// For a build script: hands the libraries to `ggml_fat_embedded::embedded!`, for a program that is installed
    /// with no other file, as by `cargo install`.
    pub fn embed(self) -> Result<(), Error> {
        let builder = self.for_script()?;
        list(&builder.stage(variable("OUT_DIR")?)?)
    }

    /// As [`Self::embed`], with the other libraries that the command needs; or, unless `wanted`, with no file at all.
    #[doc(hidden)]
    pub fn embed_for_the_command(self, wanted: bool) -> Result<(), Error> {
        if !wanted {
            watch_own_place();
            return list(&[]);
        }
        let (builder, out) = (self.for_script()?, variable("OUT_DIR")?);
        let mut files = builder.stage(&out)?;
        match builder.stage_stand_in(&out) {
            Err(missing @ Error::Missing(_)) => println!("cargo::warning=`use` will not work: {missing}"),
            stand_in => files.push(stand_in?),
        }
        match builder.stage_linkable(&out) {
            Err(missing @ Error::Missing(_)) => println!("cargo::warning=`cmake` will not work: {missing}"),
            linkable => files.extend(linkable?),
        }
        list(&files)
    }

    fn for_script(mut self) -> Result<Self, Error> {
        let triple = variable("TARGET")?.display().to_string();
        self.target = Target::named(&triple).ok_or(Error::Target(triple))?;
        let source = self.source.get_or_insert_with(own_source).clone();
        println!("cargo::rerun-if-env-changed={PREBUILT}\ncargo::rerun-if-env-changed={SYSROOT}");
        watch_own_place();
        match (&self.prebuilt, &source) {
            (Some(folder), _) => watch(folder),
            (None, Source::Workspace(root)) => {
                INPUTS.iter().map(|input| root.join(input)).filter(|path| path.exists()).for_each(|path| watch(&path));
            }
            (None, _) => {}
        }
        // The outer Cargo holds the lock on its own target folder. Ours is not in OUT_DIR, which changes with every
        // feature and flag of the package. Each source has its own: Cargo never looks for changes in its git checkouts,
        // and would take another revision's libraries for this one's.
        let parent = match self.target_dir {
            Some(folder) => folder,
            None => profile_folder()?.join("ggml-fat-build"),
        };
        self.target_dir = Some(parent.join(key(&source)));
        self.quiet = true;
        Ok(self)
    }
}

/// Has the script run again when another copy of its package is built in the same target folder. Cargo takes the two
/// for one, but for an absolute path inside either.
fn watch_own_place() {
    env::var_os("CARGO_MANIFEST_PATH").inspect(|manifest| watch(manifest.as_ref()));
}

/// Makes a file as old as the running script.
fn backdate(path: &Path) -> std::io::Result<()> {
    let time: SystemTime = env::current_exe()?.metadata()?.modified()?;
    File::options().write(true).open(path)?.set_modified(time)
}

/// Writes the expression that `embedded!` includes: a key for the contents, and each file's name and bytes.
fn list(files: &[PathBuf]) -> Result<(), Error> {
    let (mut entries, mut keys) = (String::new(), String::new());
    for path in files {
        let name = path.file_name().unwrap_or_default().display();
        keys += &key(&fs::read(path).map_err(Error::io("read", path))?);
        write!(entries, "(\"{name}\", include_bytes!(concat!(env!(\"OUT_DIR\"), \"/{name}\"))),")
            .expect("text is written to memory");
    }
    let text = format!("(\"{}\", &[{entries}])\n", key(&keys));
    stage::write(text.as_bytes(), &variable("OUT_DIR")?, "ggml-fat-embedded.rs", 0o644).map(drop)
}
