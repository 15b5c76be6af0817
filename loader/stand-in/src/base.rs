//! Finding ggml's base library.

use ggml_fat_platform::library::Library;
use ggml_fat_platform::names;
use std::path::Path;

fn is_base(library: &Library) -> bool {
    library.address(c"ggml_tensor_overhead").is_some()
}

/// That of the nearest ggml on the stack, or else of any in the process.
pub(crate) fn loaded() -> Option<Library> {
    Library::on_the_stack().chain(Library::all_loaded()).find(is_base)
}

/// Loads one for good if the process shows none.
///
/// ollama has ggml built in and hidden, and leaves the library to its backends, which are linked to it. It lies with
/// them in `folder`; under `ggml-fat run` that is not the stand-in's, so the program's own folders are tried next.
pub(crate) fn ensure(folder: &Path) {
    if loaded().is_some() {
        return;
    }
    let program = std::env::current_exe().unwrap_or_default();
    let (beside, name) = (program.with_file_name(""), program.file_stem().unwrap_or_default());
    let folders = [folder.into(), beside.join("../lib").join(name), beside.join("lib").join(name), beside];
    let files = folders.iter().filter(|folder| folder.is_absolute()).flat_map(|folder| folder.read_dir());
    let is_named_so =
        |file: &Path| file.file_name().and_then(|name| names::library_stem(name.to_str()?)) == Some("ggml-base");
    let mut files = files.flatten().flatten().map(|entry| entry.path()).filter(|file| is_named_so(file));
    std::mem::forget(files.find_map(|file| Library::open(&file).ok()));
}
