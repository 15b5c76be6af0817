//! The engine's modules form layers, with no circle.

use std::path::Path;

/// All the source of a module, or of a file.
fn source(path: &Path) -> String {
    match path.read_dir() {
        Ok(entries) => entries.map(|entry| source(&entry.unwrap().path())).collect(),
        Err(_) => std::fs::read_to_string(path.with_extension("rs")).unwrap(),
    }
}

#[test]
fn a_module_uses_only_itself_and_those_that_are_declared_before_it() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let declared = source(&root.join("lib"));
    let layers: Vec<_> = declared.lines().filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';')).collect();
    assert!(layers.len() > 5);
    for (index, layer) in layers.iter().enumerate() {
        let text = source(&root.join(layer));
        let code: String = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
        for path in code.split("crate::").skip(1) {
            let names =
                path.strip_prefix('{').map_or_else(|| path.split([':', ';']).next(), |list| list.split('}').next());
            for name in names.unwrap().split(", ") {
                assert!(layers[..=index].contains(&name), "{layer} uses {name}");
            }
        }
    }
}
