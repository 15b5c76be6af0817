//! With `GGML_FAT_PLAN=FILE`, each graph's stages are appended to FILE, with their waits and times.

use crate::record::{append, named_file};
use ggml_fat_engine::Account;
use std::sync::LazyLock;

const VARIABLE: &str = "GGML_FAT_PLAN";
/// It comes before each graph.
const HEADER: &str = "ggml-fat-plan 1\n";

type Listener = Box<dyn Fn(&Account) + Send + Sync>;

/// The host of `ggml_fat_api`, which offers nothing but this file.
pub(crate) struct PlansOnly;

impl ggml_fat_engine::Host for PlansOnly {
    fn listener(&self) -> Option<&dyn Fn(&Account)> {
        listener()
    }
}

/// What writes the file, if one was asked for.
pub(crate) fn listener<'a>() -> Option<&'a dyn Fn(&Account)> {
    static LISTENER: LazyLock<Option<Listener>> = LazyLock::new(|| {
        let path = named_file(VARIABLE)?;
        Some(Box::new(move |account| append(&path, VARIABLE, &format!("{HEADER}{account}"))))
    });
    LISTENER.as_ref().map(|listener| listener as _)
}
