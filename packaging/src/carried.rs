//! A `ggml-fat` program that carries its own package, so that one file can do all that the package can.
//!
//! The archive follows the program's bytes. Then come its length, in eight bytes with the lowest first, and a mark.

use crate::error::error;
use crate::{Cache, InstallOptions, Result, Sha256, install};
use fs_err::{self as fs, File};
use ggml_fat_platform::files;
use ggml_fat_platform::files::cannot;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

/// It ends in the version of this format.
const MARK: &[u8; 16] = b"ggml-fat carry 1";

/// Appends an archive to a program.
pub(crate) fn append(archive: &Path, program: &Path) -> Result<()> {
    let mut archive = File::open(archive)?;
    let mut file = File::options().append(true).open(program)?;
    let length = io::copy(&mut archive, &mut file)?;
    Ok(file.write_all(&[&length.to_le_bytes()[..], MARK].concat())?)
}

fn read(program: &Path) -> io::Result<Option<Vec<u8>>> {
    let (mut file, mut length, mut mark) = (File::open(program)?, [0; 8], [0; MARK.len()]);
    let end = file.seek(SeekFrom::End(-((length.len() + mark.len()) as i64)))?;
    file.read_exact(&mut length)?;
    file.read_exact(&mut mark)?;
    let length = u64::from_le_bytes(length);
    let Some(start) = end.checked_sub(length).filter(|_| mark == *MARK) else { return Ok(None) };
    let mut archive = Vec::new();
    file.seek(SeekFrom::Start(start))?;
    file.take(length).read_to_end(&mut archive).map(|_| Some(archive))
}

/// The folder of the package that `program` carries, if it carries one. That is installed, or repaired, in
/// `ggml-fat-embedded` in the user's folder for caches.
pub fn carried_package(program: &Path) -> Result<Option<PathBuf>> {
    let Some(archive) = read(program)? else { return Ok(None) };
    let home = files::cache_home().ok_or_else(|| error!(Config, "there is no home folder for the libraries"))?;
    let (folder, sha256) = (home.join("ggml-fat-embedded"), Sha256::of(&archive));
    fs::create_dir_all(&folder)?;
    let mut file = tempfile::NamedTempFile::new_in(&folder).map_err(cannot("write in", &folder))?;
    file.write_all(&archive).map_err(cannot("write in", &folder))?;
    let options = InstallOptions { sha256: Some(sha256), ..InstallOptions::default() };
    let installed = install(&file.path().to_string_lossy(), &Cache::new(&folder)?, &options, &|_| {})?;
    Ok(Some(installed.package.folder))
}
