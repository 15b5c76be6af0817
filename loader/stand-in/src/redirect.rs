//! Under `ggml-fat run`, the system asks this library about each one that the program is about to load.
//!
//! The program's own CPU backend is then never in the process, so no call can reach half of each.

use ggml_fat_loader::stand_in::is_backend;
use ggml_fat_platform::library;
use ggml_fat_platform::redirect::Answer;
use std::path::Path;

ggml_fat_platform::answer_loads!(answer);

fn answer(wanted: &Path) -> Answer {
    // A library that is linked comes as a bare name, and a backend that ggml loads as a path.
    let is_path = wanted.components().count() > 1;
    let is_foreign = || !(is_path && is_ours(wanted));
    if is_backend(wanted, "cpu") && is_foreign() {
        Answer::ThisLibrary
    } else if is_backend(wanted, "blas") && is_path && is_foreign() {
        Answer::Refuse
    } else {
        Answer::Allow
    }
}

fn is_ours(file: &Path) -> bool {
    const PREFIX: &[u8] = b"ggml_fat_";
    library::exported_names(file).is_ok_and(|names| names.windows(PREFIX.len()).any(|window| window == PREFIX))
}
