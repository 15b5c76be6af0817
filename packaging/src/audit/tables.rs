//! Reading the constant tables that a library's functions index, when nothing exported gives their lengths.
//!
//! All is read from the file. A table starts at an address that its function takes, and ends where the next object
//! starts: at the next address that any code, pointer or symbol refers to.

use super::code::Code;
use super::{elf, pe};
use crate::Result;
use crate::error::error;
use ggml_fat_builder::Target;
use ggml_fat_platform::target::System;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::path::Path;

/// A library's data as it is once loaded, at the address that its file names.
pub struct Tables {
    code: Code,
    /// Each data section's bytes, by address.
    sections: BTreeMap<u64, Vec<u8>>,
    slots: BTreeMap<u64, u64>,
    /// The addresses that are referred to.
    marks: BTreeSet<u64>,
}

impl Tables {
    /// Reads a library for this machine.
    pub fn read(path: &Path) -> Result<Self> {
        let tables = match Target::HOST.system {
            System::Linux => elf::read_tables(path)?,
            System::Windows => pe::read_tables(path)?,
        };
        tables.map_err(|cause| error!(Check, "{} is damaged: {cause}", path.display()))
    }

    pub(super) fn new(
        code: Code,
        sections: BTreeMap<u64, Vec<u8>>,
        slots: BTreeMap<u64, u64>,
        symbols: impl Iterator<Item = u64>,
    ) -> Self {
        let taken = code.functions.values().flat_map(|function| &function.refers_to).chain(slots.values());
        let marks = taken.copied().chain(symbols).collect();
        Self { code, sections, slots, marks }
    }

    /// The names in the table that `function` indexes; none if it has no such table.
    pub fn names(&self, function: &str) -> Vec<&str> {
        let read = |table| {
            let pointers = self.entries(table, 8).map(|entry| self.word(entry));
            // Clang stores distances from the table, which need no relocation.
            let distance = |entry| Some(i32::from_le_bytes(*self.rest(entry).first_chunk()?)).filter(|&far| far != 0);
            let distances = self.entries(table, 4).map(|entry| table.checked_add_signed(distance(entry)?.into()));
            let names: Vec<_> = pointers.map_while(|address| self.name(address?)).collect();
            if names.is_empty() { distances.map_while(|address| self.name(address?)).collect() } else { names }
        };
        self.taken_by(function).map(read).max_by_key(Vec::len).unwrap_or_default()
    }

    /// The name and the word after it, for each record of `size` bytes in the table that `function` indexes. A record
    /// with no name is left out.
    pub fn records(&self, function: &str, size: u64) -> Vec<(&str, u64)> {
        let record = |entry: u64| Some((self.name(self.word(entry)?)?, self.word(entry + 8)?));
        let table = self.taken_by(function).find(|&table| record(table).is_some());
        table.into_iter().flat_map(|table| self.entries(table, size)).filter_map(record).collect()
    }

    /// The addresses that a function takes, directly or through a slot of the linker's.
    fn taken_by<'a>(&'a self, function: &'a str) -> impl Iterator<Item = u64> {
        let functions = self.code.named(function).map(|start| &self.code.functions[&start]);
        functions.flat_map(|function| function.refers_to.iter().chain(&function.mentions)).copied()
    }

    /// Where each whole entry starts. Code may refer to any member of the first, to index from there.
    fn entries(&self, table: u64, size: u64) -> impl Iterator<Item = u64> {
        let next = self.marks.range(table.saturating_add(size)..).next().map_or(u64::MAX, |next| next - table);
        (0..next.min(self.rest(table).len() as u64).checked_div(size).unwrap_or(0)).map(move |at| table + at * size)
    }

    /// The bytes from an address to the end of its section.
    fn rest(&self, address: u64) -> &[u8] {
        let section = self.sections.range(..=address).next_back();
        section.and_then(|(start, bytes)| bytes.get((address - start) as usize..)).unwrap_or_default()
    }

    fn word(&self, address: u64) -> Option<u64> {
        self.slots.get(&address).copied().or_else(|| Some(u64::from_le_bytes(*self.rest(address).first_chunk()?)))
    }

    fn name(&self, address: u64) -> Option<&str> {
        let text = CStr::from_bytes_until_nul(self.rest(address)).ok()?.to_str().ok()?;
        (!text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')).then_some(text)
    }
}
