//! Reading and changing a `Cargo.toml`.

use anyhow::{Context, Result};
use std::path::Path;
use toml::{Table, Value};

/// The platform of a dependency that is locked and vendored with a crate, and never compiled with it.
pub const NO_PLATFORM: &str = "cfg(any())";
const KINDS: [&str; 2] = ["dependencies", "build-dependencies"];

#[derive(Clone)]
pub struct Manifest(Table);

/// One entry in a table of dependencies.
#[derive(Clone)]
pub struct Dependency {
    pub name: String,
    pub platform: Option<String>,
    pub kind: &'static str,
    pub settings: Table,
}

impl Dependency {
    pub fn is_compiled(&self) -> bool {
        self.platform.as_deref() != Some(NO_PLATFORM)
    }

    /// The keys that lead to its table.
    fn place(&self) -> Vec<&str> {
        self.platform.iter().flat_map(|platform| ["target", platform]).chain([self.kind]).collect()
    }
}

impl Manifest {
    /// Reads all but what serves tests and benchmarks, which work only in a checkout.
    pub fn read(path: &Path) -> Result<Self> {
        let table = fs_err::read_to_string(path)?.parse();
        let mut table: Table = table.with_context(|| format!("cannot read {}", path.display()))?;
        table.retain(|key, _| !["dev-dependencies", "test", "bench"].contains(&key));
        let platforms = table.get_mut("target").and_then(Value::as_table_mut).into_iter().flatten();
        for platform in platforms.filter_map(|(_, platform)| platform.as_table_mut()) {
            platform.remove("dev-dependencies");
        }
        Ok(Self(table))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        Ok(fs_err::write(path, self.0.to_string())?)
    }

    /// The table that some keys lead to, which is made if it is missing.
    pub fn table(&mut self, keys: &[&str]) -> &mut Table {
        keys.iter().fold(&mut self.0, |table, key| {
            table.entry(*key).or_insert(Table::new().into()).as_table_mut().expect("Cargo has accepted the manifest")
        })
    }

    pub fn dependencies(&self) -> Vec<Dependency> {
        let platforms = self.0.get("target").and_then(Value::as_table).into_iter().flatten();
        let platforms = platforms.filter_map(|(platform, tables)| Some((Some(platform), tables.as_table()?)));
        let mut all = Vec::new();
        for (platform, tables) in platforms.chain([(None, &self.0)]) {
            for kind in KINDS {
                for (name, value) in tables.get(kind).and_then(Value::as_table).into_iter().flatten() {
                    all.push(Dependency {
                        name: name.clone(),
                        platform: platform.cloned(),
                        kind,
                        settings: long(value),
                    });
                }
            }
        }
        all
    }

    pub fn remove_dependencies(&mut self, is_unwanted: impl Fn(&str) -> bool) {
        for dependency in self.dependencies().into_iter().filter(|dependency| is_unwanted(&dependency.name)) {
            self.table(&dependency.place()).remove(&dependency.name);
        }
    }

    /// If it is there already, it gets the features of both.
    pub fn add_dependency(&mut self, dependency: &Dependency) {
        let table = self.table(&dependency.place());
        let mut settings = table.get(&dependency.name).map_or_else(|| dependency.settings.clone(), long);
        let both = [&settings, &dependency.settings];
        let mut features: Vec<_> =
            both.iter().filter_map(|it| it.get("features")?.as_array()).flatten().cloned().collect();
        features.sort_by_key(Value::to_string);
        features.dedup();
        settings.insert("features".into(), features.into());
        if !dependency.settings.contains_key("default-features") {
            settings.remove("default-features");
        }
        table.insert(dependency.name.clone(), settings.into());
    }
}

/// A dependency's settings as a table, even if only its version is given.
fn long(value: &Value) -> Table {
    value.as_table().cloned().unwrap_or_else(|| Table::from_iter([("version".into(), value.clone())]))
}
