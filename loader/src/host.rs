//! Registering a variant with the ggml that is already in the process.

use crate::{Error, Variant, Verdict};
use ggml_fat_platform::c_path;
use ggml_fat_platform::library::{self, Library};
use ggml_fat_sys::function::{self, IN_BASE};

/// The process's libggml.
#[derive(Debug)]
pub(crate) struct Host {
    load: function::backend_load,
    library: Library,
}

impl Host {
    /// Finds it, and checks that it has no CPU backend yet: ggml would keep using the first.
    pub fn find() -> Result<Self, Error> {
        let host = Library::all_loaded().find_map(|library| {
            let (load, by_name) =
                (function::backend_load.find(&library)?, function::backend_reg_by_name.find(&library)?);
            Some((Self { load, library }, by_name))
        });
        let (host, by_name) = host.ok_or(Error::NoGgml)?;
        // SAFETY: `host` keeps the library open, and the name is terminated.
        if !unsafe { by_name(c"CPU".as_ptr()) }.is_null() {
            return Err(Error::AlreadyRegistered);
        }
        Ok(host)
    }

    /// Hands the variant to ggml, which keeps it mapped from then on.
    pub fn register(&self, variant: &Variant) -> Result<(), Verdict> {
        let refuse = |why: String| Err(Verdict::Unloadable(why));
        // One of upstream's is bound to the libggml-base that it was built with, and two of them do not mix.
        let bases = (variant.library().address(IN_BASE.c_name()), self.library.address(IN_BASE.c_name()));
        if let (Some(its), Some(ours)) = bases
            && its != ours
        {
            let [its, ours] =
                [its, ours].map(|address| library::file_at(address.as_ptr()).unwrap_or_default().display().to_string());
            return refuse(format!("belongs to another ggml: it uses {its}, and this process uses {ours}"));
        }
        variant.check_score()?;
        let path = c_path::of_loaded_library(variant.path()).unwrap_or_default();
        // SAFETY: the library is open, and the path is terminated.
        if unsafe { (self.load)(path.as_ptr()) }.is_null() {
            return refuse("was refused by ggml: it failed to initialise, or has another backend API version".into());
        }
        Ok(())
    }
}
