//! Checking a variant against the manifest of the package that it came in.

use sha2::{Digest, Sha256};
use std::path::Path;
use std::{fs, io};
use toml::{Table, Value};

const NAME: &str = "ggml-fat-manifest.toml";
const FORMAT: i64 = 1;

/// Says what is wrong, unless the nearest manifest at or above the file's folder lists it with its true SHA-256.
pub(crate) fn verify(path: &Path) -> Result<(), String> {
    let unreadable = |cause| format!("cannot be read: {cause}");
    let folder = path.parent().unwrap_or(path).canonicalize().map_err(unreadable)?;
    let root = folder.ancestors().find(|folder| folder.join(NAME).is_file());
    let root = root.ok_or_else(|| format!("cannot be verified: there is no {NAME} in or above its folder"))?;
    let manifest = root.join(NAME);
    let name = folder.strip_prefix(root).unwrap_or(&folder).join(path.file_name().unwrap_or_default());
    let expected =
        listed_hash(&manifest, &name).map_err(|why| format!("cannot be verified: {} {why}", manifest.display()))?;

    let mut hasher = Sha256::new();
    fs::File::open(path).and_then(|mut file| io::copy(&mut file, &mut hasher)).map_err(unreadable)?;
    match format!("{:x}", hasher.finalize()) {
        actual if actual.eq_ignore_ascii_case(&expected) => Ok(()),
        actual => Err(format!("differs from the manifest: its SHA-256 is {actual}, not {expected}")),
    }
}

fn listed_hash(manifest: &Path, name: &Path) -> Result<String, String> {
    let text = fs::read_to_string(manifest).map_err(|cause| format!("cannot be read: {cause}"))?;
    let table = text.trim_start_matches('\u{feff}').parse::<Table>();
    let table = table.map_err(|error| format!("is not TOML: {}", error.message()))?;
    if table.get("format").and_then(Value::as_integer) != Some(FORMAT) {
        return Err(format!("is not in format {FORMAT}"));
    }
    let mut files = table.get("file").and_then(Value::as_array).into_iter().flatten();
    let entry = files.find(|file| file.get("path").and_then(Value::as_str).map(Path::new) == Some(name));
    Ok(entry.and_then(|file| file.get("sha256")?.as_str()).ok_or("does not list it")?.into())
}
