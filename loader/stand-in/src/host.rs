//! The chosen variant, and the ggml that it serves.

use crate::elements::Tensor;
use crate::traits::HostTraits;
use crate::{Handle, base};
use ggml_fat_loader::{Loader, stand_in};
use ggml_fat_platform::library::{self, Library};
use ggml_fat_platform::{c_path, say};
use std::ffi::{CStr, c_char, c_int};
use std::path::PathBuf;
use std::sync::OnceLock;

/// `GGML_LOG_LEVEL_INFO`.
const INFO: c_int = 2;

/// The best variant. It is never closed.
pub(crate) struct Chosen {
    score: unsafe extern "C" fn() -> c_int,
    init: unsafe extern "C" fn() -> Handle,
    variant: ggml_fat_loader::Variant,
}

ggml_fat_platform::on_load!(choose_early);

/// A switched program may be put back while it runs, so it opens its variant before that can go.
fn choose_early() {
    if own_folder().is_some_and(|folder| stand_in::variants(&folder).is_dir()) {
        Chosen::get();
    }
}

fn own_folder() -> Option<PathBuf> {
    Some(library::own_file().or_else(library::own_name)?.parent()?.into())
}

impl Chosen {
    /// Chooses on the first call, and says why if there is none.
    pub fn get() -> Option<&'static Self> {
        static CHOSEN: OnceLock<Option<Chosen>> = OnceLock::new();
        CHOSEN.get_or_init(|| Self::choose().inspect_err(|why| say::once(why)).ok()).as_ref()
    }

    fn choose() -> Result<Self, String> {
        // A host closes each backend that it has scored.
        library::stay_loaded();
        let beside = own_folder().ok_or("the stand-in cannot find its own file")?;
        let folder = Some(stand_in::variants(&beside)).filter(|folder| folder.is_dir()).unwrap_or(beside);
        let variant = Loader::new().dir(folder).load().map_err(|error| error.to_string())?.variant;
        let library = Library::open(variant.path())?;
        // SAFETY: ggml gives the names these types, and `variant` keeps the library open.
        let entries = unsafe { library.function(c"ggml_backend_score").zip(library.function(c"ggml_backend_init")) };
        let (score, init) = entries.ok_or("the variant is no ggml backend")?;
        Ok(Self { score, init, variant })
    }

    /// Whether it serves the ggml that is asking. A variant scores even where it can see no ggml, but cannot register.
    pub fn serves(&self) -> bool {
        base::ensure(&own_folder().unwrap_or_default());
        if base::loaded().is_none() {
            say::once(
                "the program shows no ggml, and has no ggml-base library beside it; it keeps its own CPU backend",
            );
            return false;
        }
        // SAFETY: it takes nothing. It is asked first, since it says why it refuses.
        let score = unsafe { (self.score)() };
        score > 0 && Functions::find().is_some()
    }

    /// Its registry for the ggml that is asking, or null. A process may have several.
    pub fn registry(&self) -> Handle {
        // SAFETY: it takes nothing.
        unsafe { (self.init)() }
    }

    /// Names the variant in the host's log, where the host itself names only the file that it asked for.
    pub fn announce(&self) {
        if let Some((call, path)) = Functions::find().zip(c_path::encode(self.variant.path())) {
            // SAFETY: the format takes one C string.
            unsafe { (call.log_internal)(INFO, c"ggml-fat: computing with %s\n".as_ptr(), path.as_ptr()) };
        }
    }
}

macro_rules! functions {
    ($($name:ident: fn($($argument:tt)*) $(-> $output:ty)?;)*) => {
        /// Functions of ggml's base library, each named without `ggml_`.
        pub(crate) struct Functions {
            $(pub $name: unsafe extern "C" fn($($argument)*) $(-> $output)?,)*
            _library: Library,
        }

        impl Functions {
            fn find() -> Option<Self> {
                let library = base::loaded()?;
                Some(Self {
                    $($name: {
                        let name = CStr::from_bytes_with_nul(concat!("ggml_", stringify!($name), "\0").as_bytes());
                        // SAFETY: the function has had this type in every ggml that the variants serve.
                        unsafe { library.function(name.ok()?) }?
                    },)*
                    _library: library,
                })
            }
        }
    };
}

functions! {
    log_internal: fn(c_int, *const c_char, ...);
    new_tensor_1d: fn(Handle, u32, i64) -> *mut Tensor;
    get_type_traits: fn(u32) -> *const HostTraits;
    backend_reg_dev_get: fn(Handle, usize) -> Handle;
    backend_reg_get_proc_address: fn(Handle, *const c_char) -> Handle;
    backend_dev_init: fn(Handle, *const c_char) -> Handle;
    backend_dev_backend_reg: fn(Handle) -> Handle;
    backend_get_device: fn(Handle) -> Handle;
    backend_graph_compute: fn(Handle, Handle) -> c_int;
}

/// The ggml that first called a function of `ggml-cpu.h`, and the variant's registry in it.
pub(crate) struct Host {
    pub call: Functions,
    pub registry: Handle,
}

// SAFETY: a registry is immutable and never freed.
unsafe impl Send for Host {}
// SAFETY: as above.
unsafe impl Sync for Host {}

impl Host {
    /// None if no variant serves it, which has then been said.
    pub fn find() -> Option<&'static Self> {
        static HOST: OnceLock<Option<Host>> = OnceLock::new();
        let find = || {
            let registry = Some(Chosen::get()?.registry()).filter(|registry| !registry.is_null())?;
            Some(Self { call: Functions::find()?, registry })
        };
        HOST.get_or_init(find).as_ref()
    }

    /// For the functions that have no way to report a failure.
    pub fn get() -> &'static Self {
        Self::find().unwrap_or_else(|| stop("there is no CPU backend; `ggml-fat use --undo` puts the original back"))
    }

    /// One of the variant's services.
    ///
    /// # Safety
    /// `F` must be its type.
    pub unsafe fn service<F: Copy>(&self, name: &CStr) -> F {
        // SAFETY: the registry lives, and the caller vouches for the type.
        unsafe {
            let address = (self.call.backend_reg_get_proc_address)(self.registry, name.as_ptr());
            if address.is_null() {
                stop(&format!("the variant has no {}", name.to_string_lossy()));
            }
            std::mem::transmute_copy(&address)
        }
    }

    pub fn new_backend(&self) -> Handle {
        // SAFETY: the registry has one device.
        unsafe { (self.call.backend_dev_init)((self.call.backend_reg_dev_get)(self.registry, 0), std::ptr::null()) }
    }
}

/// Ends the process, as ggml does when one of its assertions fails.
pub(crate) fn stop(why: &str) -> ! {
    say::once(why);
    std::process::abort()
}
