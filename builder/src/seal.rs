//! Making a static library that links into any program, a Rust one with another standard library too.
//!
//! Cargo's holds the whole standard library, under names that the program's own would clash with. So what the `ggml_`
//! functions reach is linked into one object, in which every other name is local.

use crate::{Error, Target};
use object::read::archive::ArchiveFile;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The one member of a sealed library.
pub(crate) const OBJECT: &str = "ggml-fat.o";

/// The bytes of the sealed library. Visual C++ has no tools for this, so its library stays as Cargo made it.
pub(crate) fn seal(archive: &Path, target: &Target) -> Result<Vec<u8>, Error> {
    let bytes = fs::read(archive).map_err(Error::io("read", archive))?;
    let Some(usual) = target.c_compiler() else { return Ok(bytes) };
    let compiler = env::var_os(target.variable("LINKER")).unwrap_or_else(|| usual.into());
    let exports = exports(&bytes).map_err(|cause| Error::Cargo(format!("made a damaged archive: {cause}")))?;
    let work = tempfile::tempdir().map_err(Error::io("write in", &env::temp_dir()))?;
    let run = |program: &OsString, arguments: &[String], input: Option<&Path>| {
        let output = Command::new(program).args(arguments).args(input).current_dir(&work).output();
        let output = output.map_err(Error::io("run", program.as_ref()))?;
        let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let failure = || Error::Tool { program: program.into(), log: said(&output.stderr) };
        output.status.success().then(|| OsString::from(said(&output.stdout))).ok_or_else(failure)
    };
    let tool = |name: &str| run(&compiler, &[format!("-print-prog-name={name}")], None);
    let arguments = |fixed: &[&str], each: &str| -> Vec<String> {
        exports.iter().map(|name| format!("{each}={name}")).chain(fixed.iter().map(|&word| word.into())).collect()
    };

    let link = [target.partial_link_flags(), &["--relocatable", "--strip-debug", "-o", OBJECT]].concat();
    run(&tool("ld")?, &arguments(&link, "--undefined"), Some(archive))?;
    // What was left out still names what it needed. Rust's own names stay, for the audit and for profilers.
    let tidy = ["--wildcard", "--remove-section=.llvm*", "--strip-unneeded", "--keep-symbol=_ZN*", "--keep-symbol=_R*"];
    let copy = [&tidy[..], &[OBJECT]].concat();
    run(&tool("objcopy")?, &arguments(&copy, "--keep-global-symbol"), None)?;
    run(&tool("ar")?, &["crsD", "sealed", OBJECT].map(String::from), None)?;
    let sealed = work.path().join("sealed");
    fs::read(&sealed).map_err(Error::io("read", &sealed))
}

fn exports(archive: &[u8]) -> object::Result<Vec<String>> {
    let symbols = ArchiveFile::parse(archive)?.symbols()?.into_iter().flatten();
    let names = symbols.map(|symbol| Ok(String::from_utf8_lossy(symbol?.name()).into_owned()));
    names.filter(|name| name.as_ref().map_or(true, |name| name.starts_with("ggml_"))).collect()
}
