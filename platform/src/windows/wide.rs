//! Text and paths as the system's wide functions take and give them.

use std::ffi::{OsStr, OsString};
use std::os::windows::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf, Prefix};

/// The longest path that every function takes as it is.
const SHORT: usize = 247;
/// The longest path of all.
const LONG: usize = 32_768;

/// The text with its terminator, unless it holds one.
pub fn text(text: impl AsRef<OsStr>) -> Option<Vec<u16>> {
    let mut units: Vec<u16> = text.as_ref().encode_wide().collect();
    (!units.contains(&0)).then(|| {
        units.push(0);
        units
    })
}

/// An absolute path, in the form that has no limit on its length if it needs that.
pub fn path(path: &Path) -> Option<Vec<u16>> {
    let path = std::path::absolute(path).ok()?;
    let plain = text(&path)?;
    let (prefix, skipped) = match path.components().next() {
        _ if plain.len() <= SHORT => ("", 0),
        Some(Component::Prefix(start)) if matches!(start.kind(), Prefix::Disk(_)) => (r"\\?\", 0),
        Some(Component::Prefix(start)) if matches!(start.kind(), Prefix::UNC(..)) => (r"\\?\UNC", 1),
        _ => ("", 0),
    };
    Some(prefix.encode_utf16().chain(plain.into_iter().skip(skipped)).collect())
}

/// The path that `fill` writes. It takes a buffer and its size, and gives the length, or 0 if it fails.
pub fn filled(fill: impl FnOnce(*mut u16, u32) -> u32) -> Option<PathBuf> {
    let mut units = vec![0; LONG];
    let length = fill(units.as_mut_ptr(), LONG as u32) as usize;
    (1..LONG).contains(&length).then(|| OsString::from_wide(&units[..length]).into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_long_path_gets_the_prefix() {
        let convert = |path: &str| String::from_utf16(&super::path(path.as_ref()).unwrap()).unwrap();
        let long = "模".repeat(200);
        assert_eq!(convert("C:/a/../я b"), "C:\\я b\0");
        assert_eq!(convert(&format!("C:/{long}/{long}")), format!("\\\\?\\C:\\{long}\\{long}\0"));
        assert_eq!(convert(&format!(r"\\box\{long}\{long}")), format!("\\\\?\\UNC\\box\\{long}\\{long}\0"));
    }
}
