//! Finding ggml's base library.

use ggml_fat_platform::library::{self, Library};
use ggml_fat_platform::{names, say};
use ggml_fat_sys::function::IN_BASE;
use std::path::Path;

fn is_loaded() -> bool {
    Library::all_loaded().any(|library| IN_BASE.find(&library).is_some())
}

/// Loads one for good if the process shows none. Says so, and gives false, if there is none to load.
///
/// ollama has ggml built in and hidden, and leaves the library to its backends, which are linked to it. It lies with
/// them; under `ggml-fat run` the stand-in lies elsewhere, so the program's own folders are tried next.
pub(crate) fn ensure() -> bool {
    if is_loaded() {
        return true;
    }
    let own = library::own_file().or_else(library::own_name).unwrap_or_default().with_file_name("");
    let program = std::env::current_exe().unwrap_or_default();
    let (beside, name) = (program.with_file_name(""), program.file_stem().unwrap_or_default());
    let folders = [own, beside.join("../lib").join(name), beside.join("lib").join(name), beside];
    let files = folders.iter().filter(|folder| folder.is_absolute()).flat_map(|folder| folder.read_dir());
    let is_named_so =
        |file: &Path| file.file_name().and_then(|name| names::library_stem(name.to_str()?)) == Some("ggml-base");
    let mut files = files.flatten().flatten().map(|entry| entry.path()).filter(|file| is_named_so(file));
    std::mem::forget(files.find_map(|file| Library::open(&file).ok()));
    let found = is_loaded();
    if !found {
        say::once("the program shows no ggml, and has no ggml-base library beside it; it keeps its own CPU backend");
    }
    found
}
