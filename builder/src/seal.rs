//! Making a static library that links into any program, a Rust one with another standard library too.
//!
//! Cargo's holds the whole standard library, with a name that the program's own would clash with. On Linux, what the
//! `ggml_` functions reach is linked into one object, in which every other name is local. MinGW's linker cannot do that,
//! so there the name is changed. Visual C++'s standard library does not have it.

use crate::{Error, Target};
use ggml_fat_platform::target::System;
use object::read::archive::ArchiveFile;
use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::{env, fs};

/// The one member of a sealed library for Linux.
pub(crate) const OBJECT: &str = "ggml-fat.o";
const NO_BITCODE: &str = "--remove-section=.llvm*";

/// The bytes of the sealed library.
pub(crate) fn seal(archive: &Path, target: &Target) -> Result<Vec<u8>, Error> {
    let bytes = fs::read(archive).map_err(Error::io("read", archive))?;
    let Some(usual) = target.c_compiler() else { return Ok(bytes) };
    let compiler = env::var_os(target.variable("LINKER")).unwrap_or_else(|| usual.into());
    let work = tempfile::tempdir().map_err(Error::io("write in", &env::temp_dir()))?;
    let run = |program: &OsString, arguments: &[String], input: Option<&Path>| {
        let output = Command::new(program).args(arguments).args(input).current_dir(&work).output();
        let output = output.map_err(Error::io("run", program.as_ref()))?;
        let said = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
        let failure = || Error::Tool { program: program.into(), log: said(&output.stderr) };
        output.status.success().then(|| OsString::from(said(&output.stdout))).ok_or_else(failure)
    };
    let tool = |name: &str| run(&compiler, &[format!("-print-prog-name={name}")], None);
    let sealed = work.path().join("sealed");
    if target.system == System::Windows {
        fs::write(&sealed, bytes).map_err(Error::io("write", &sealed))?;
        let rename = ["--redefine-sym=rust_eh_personality=fat_eh_personality", "--strip-debug", "-D", NO_BITCODE];
        run(&tool("objcopy")?, &rename.map(String::from), Some(&sealed))?;
    } else {
        let exports = exports(archive)?;
        let arguments = |fixed: &[&str], each: &str| -> Vec<String> {
            exports.iter().map(|name| format!("{each}={name}")).chain(fixed.iter().map(|&word| word.into())).collect()
        };
        // A section in a group could be dropped for the program's own, whose names ours can no longer see.
        let link = ["--relocatable", "--gc-sections", "--force-group-allocation", "--strip-debug", "-o", OBJECT];
        run(&tool("ld")?, &arguments(&link, "--undefined"), Some(archive))?;
        // What was left out still names what it needed. Rust's own names stay, for the audit and for profilers.
        let tidy = ["--wildcard", NO_BITCODE, "--strip-unneeded", "--keep-symbol=_ZN*", "--keep-symbol=_R*", OBJECT];
        run(&tool("objcopy")?, &arguments(&tidy, "--keep-global-symbol"), None)?;
        run(&tool("ar")?, &["crsD", "sealed", OBJECT].map(String::from), None)?;
    }
    fs::read(&sealed).map_err(Error::io("read", &sealed))
}

/// The `ggml_` names that a static library defines.
pub(crate) fn exports(archive: &Path) -> Result<Vec<String>, Error> {
    let bytes = fs::read(archive).map_err(Error::io("read", archive))?;
    let read = || {
        let symbols = ArchiveFile::parse(&*bytes)?.symbols()?.into_iter().flatten();
        symbols.map(|symbol| Ok(String::from_utf8_lossy(symbol?.name()).into_owned())).collect()
    };
    let names: object::Result<Vec<String>> = read();
    let names = names.map_err(|cause| Error::io("read", archive)(std::io::Error::other(cause)))?;
    Ok(names.into_iter().filter(|name| name.starts_with("ggml_")).collect())
}
