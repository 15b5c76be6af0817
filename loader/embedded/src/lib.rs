//! Carries the CPU variants inside a program, for installers that copy no other file, as `cargo install` does.
//!
//! The package's build script calls `ggml_fat_builder::Builder::new().embed()`, and the program does this:
//!
//! ```ignore
//! let loaded = Loader::new().dir(ggml_fat_embedded::embedded!().unpack()?).load()?;
//! ```

#![forbid(unsafe_code)]

use ggml_fat_platform::files;
use std::io;
use std::path::{Path, PathBuf};

/// The [`Embedded`] libraries of the package that this stands in. Each use is a copy of them.
#[macro_export]
macro_rules! embedded {
    () => {
        $crate::Embedded::new(::core::include!(::core::concat!(::core::env!("OUT_DIR"), "/ggml-fat-embedded.rs")))
    };
}

/// Each file's name and content.
type Files = &'static [(&'static str, &'static [u8])];

/// Libraries that lie in this program.
#[derive(Clone, Copy)]
pub struct Embedded {
    /// Differs with the contents, so that two programs never write over each other's files.
    key: &'static str,
    files: Files,
}

impl Embedded {
    #[doc(hidden)]
    pub const fn new((key, files): (&'static str, Files)) -> Self {
        Self { key, files }
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// As [`Self::unpack_in`], in `ggml-fat-embedded` in the user's folder for caches.
    pub fn unpack(&self) -> io::Result<PathBuf> {
        let home = files::cache_home().ok_or_else(|| io::Error::other("there is no home folder for the variants"))?;
        self.unpack_in(&home.join("ggml-fat-embedded"))
    }

    /// Returns a folder in `parent` that holds them. Files that are missing or differ are written, each in one step,
    /// so many processes may call this at once.
    pub fn unpack_in(&self, parent: &Path) -> io::Result<PathBuf> {
        let folder = parent.join(self.key);
        for (name, content) in self.files {
            let path = folder.join(name);
            files::update(&path, content, 0o755)
                .map_err(|cause| io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display())))?;
        }
        Ok(folder)
    }
}

#[cfg(test)]
mod tests {
    use super::Embedded;
    use std::fs;

    #[test]
    fn damage_is_repaired_and_other_contents_get_another_folder() {
        let parent = tempfile::tempdir().unwrap();
        let (old, new) = (Embedded::new(("1", &[("a", b"old")])), Embedded::new(("2", &[("a", b"new")])));
        let file = old.unpack_in(parent.path()).unwrap().join("a");
        fs::write(&file, "odd").unwrap();
        old.unpack_in(parent.path()).unwrap();
        assert_eq!(fs::read(new.unpack_in(parent.path()).unwrap().join("a")).unwrap(), b"new");
        assert_eq!(fs::read(&file).unwrap(), b"old");
        assert!(old.unpack_in(&file).unwrap_err().to_string().contains("cannot write"));
    }
}
