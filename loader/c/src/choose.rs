//! Choosing a variant, from C.

use crate::boundary::{pointer, string};
use ggml_fat_loader::{Error, Loaded, Loader, Variant};
use ggml_fat_platform::c_path;
use std::ffi::{CString, c_char};
use std::ptr;

const VERIFY: u32 = 1;
const TRIAL: u32 = 2;
const QUIET: u32 = 4;

/// `ggml_fat_options`.
#[repr(C)]
struct Options {
    size: u32,
    flags: u32,
    dir: *const c_char,
    force: *const c_char,
    max: *const c_char,
    disable: *const c_char,
}

/// `ggml_fat_variant`.
pub(crate) struct Handle {
    pub variant: Variant,
    tier: CString,
    path: CString,
    report: CString,
}

impl Handle {
    fn boxed(Loaded { variant, report, .. }: Loaded) -> *mut Self {
        let text = |bytes: &[u8]| CString::new(bytes).unwrap_or_default();
        let (tier, path) = (text(variant.tier().name.as_bytes()), c_path::encode(variant.path()).unwrap_or_default());
        Box::into_raw(Box::new(Self { variant, tier, path, report: text(report.to_json().as_bytes()) }))
    }
}

unsafe fn loader(options: *const Options) -> Result<Loader, Error> {
    if options.is_null() {
        return Ok(Loader::new());
    }
    // SAFETY: every version of the struct starts with its size.
    if (unsafe { options.cast::<u32>().read() } as usize) < size_of::<Options>() {
        return Err(Error::Invalid("options.size is too small; start from GGML_FAT_OPTIONS_INIT".into()));
    }
    // SAFETY: the whole struct is there.
    let Options { flags, dir, force, max, disable, .. } = unsafe { options.read() };
    if flags & !(VERIFY | TRIAL | QUIET) != 0 {
        return Err(Error::Invalid(format!("options.flags is {flags:#x}, which has bits that this version lacks")));
    }
    // SAFETY: each is null or a string.
    let [dir, names @ ..] = [dir, force, max, disable].map(|text| unsafe { string(text) });
    let [force, max, disable] = names.map(|name| name.unwrap_or_default().to_string_lossy());
    let mut loader = Loader::new().force(&force).max(&max).disable(&disable);
    if let Some(dir) = dir {
        loader = loader.dir(c_path::decode(dir));
    }
    if flags & TRIAL != 0 {
        loader = loader.trial(Loader::TRIAL_LIMIT);
    }
    Ok(loader.verify(flags & VERIFY != 0).quiet(flags & QUIET != 0))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_register(options: *const Options) -> *mut Handle {
    // SAFETY: the header's contract.
    pointer(|| unsafe { loader(options) }?.register().map(Handle::boxed))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_load(options: *const Options) -> *mut Handle {
    // SAFETY: the header's contract.
    pointer(|| unsafe { loader(options) }?.load().map(Handle::boxed))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_probe(options: *const Options) -> *mut c_char {
    // SAFETY: the header's contract.
    pointer(|| Ok(CString::new(unsafe { loader(options) }?.probe()?.to_json()).unwrap_or_default().into_raw()))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn ggml_fat_string_free(text: *mut c_char) {
    if !text.is_null() {
        // SAFETY: it came from `ggml_fat_probe`.
        drop(unsafe { CString::from_raw(text) });
    }
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_variant_free(_: Option<Box<Handle>>) {}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_tier(handle: Option<&Handle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.tier.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_path(handle: Option<&Handle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.path.as_ptr())
}

#[unsafe(no_mangle)]
extern "C" fn ggml_fat_report(handle: Option<&Handle>) -> *const c_char {
    handle.map_or(ptr::null(), |handle| handle.report.as_ptr())
}
