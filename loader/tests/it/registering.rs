//! Registering with a stand-in for ggml. A process registers once, so each test has its own.

use crate::support::{Folder, alone, compile, says, tier, verdict};
use libloading::Library;
use std::ffi::{CString, c_char, c_void};

fn host(folder: &Folder) -> Library {
    let path = folder.path().join("libggml.so");
    compile("host.c", &path, &["-shared", "-fPIC"]);
    // SAFETY: it has no start-up code.
    unsafe { Library::new(path) }.unwrap()
}

#[test]
fn a_variant_that_ggml_cannot_use_gives_way() {
    alone("registering::a_variant_that_ggml_cannot_use_gives_way", &[], || {
        let mut folder = Folder::of(&[]);
        says(folder.loader().register().unwrap_err(), "this process has no shared libggml");
        let _host = host(&folder);
        for (fault, expected) in [
            ("-DSCORE=0", "scores 0"),
            ("-DOWN_GGML", "belongs to another ggml"),
            // Last, since the stand-in keeps whatever it has opened.
            ("-DINIT=0", "was refused by ggml"),
        ] {
            folder = folder.upstream("sse42", &[fault]);
            says(folder.loader().register().unwrap_err(), expected);
        }
        let folder = folder.upstream("x64", &[]);
        let loaded = folder.loader().register().unwrap();
        assert_eq!(loaded.variant.tier(), tier("x64"));
        says(verdict(&loaded.report, "sse42"), "was refused by ggml");
    });
}

#[test]
fn many_threads_register_one_backend() {
    alone("registering::many_threads_register_one_backend", &[], || {
        let folder = Folder::of(&[]).upstream("x64", &[]).ours("sse42", &[]);
        let _host = host(&folder);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| assert_eq!(folder.loader().register().unwrap().variant.tier(), tier("sse42")));
            }
        });
    });
}

#[test]
fn registering_too_late_is_an_error() {
    alone("registering::registering_too_late_is_an_error", &[], || {
        let folder = Folder::of(&[]).upstream("x64", &[]);
        let (host, path) = (host(&folder), CString::new(folder.file("x64").to_str().unwrap()).unwrap());
        // SAFETY: that is the function's type.
        unsafe { host.get::<extern "C" fn(*const c_char) -> *mut c_void>(b"ggml_backend_load") }.unwrap()(
            path.as_ptr(),
        );
        says(folder.loader().register().unwrap_err(), "ggml has a CPU backend already");
    });
}
