//! What an ELF file says of itself: what it needs, where it looks, and what it exports.

mod code;
pub mod linking;

pub use code::{read_code, read_tables};

use super::binaries::{Binary, Kind};
use crate::{Glibc, Result};
use fs_err::File;
use ggml_fat_loader::binary;
use ggml_fat_tiers::Arch;
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader, SectionTable, Sym};
use object::{LittleEndian as Le, ReadCache, ReadRef, SectionIndex, StringTable};
use std::path::Path;

/// What every ELF file starts with.
pub const MAGIC: [u8; 4] = elf::ELFMAG;

/// Only the parts that are asked for are read, since a GPU backend can be gigabytes.
type Data<'a> = &'a ReadCache<File>;
type Header = FileHeader64<Le>;

pub struct Symbol<'a> {
    pub name: &'a [u8],
    /// `None` if another file defines it.
    pub address: Option<u64>,
    pub is_function: bool,
}

pub struct Elf<'a> {
    pub data: Data<'a>,
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header, Data<'a>>,
}

impl<'a> Elf<'a> {
    pub fn parse(data: Data<'a>) -> object::Result<Self> {
        let header = Header::parse(data)?;
        Ok(Self { data, header, sections: header.sections(Le, data)? })
    }

    fn strings(&self, index: SectionIndex) -> object::Result<StringTable<'a>> {
        let bytes = self.sections.section(index)?.data(Le, self.data)?;
        Ok(StringTable::new(bytes))
    }

    /// A symbol table, in its own order. It is empty if the file has none.
    pub fn symbols(&self, table: elf::SectionType) -> object::Result<Vec<Symbol<'a>>> {
        let table = self.sections.symbols(Le, self.data, table)?;
        if table.is_empty() {
            return Ok(Vec::new());
        }
        let strings = self.strings(table.string_section())?;
        let read = |symbol: &'a elf::Sym64<Le>| {
            Ok(Symbol {
                name: symbol.name(Le, strings)?,
                address: (!symbol.is_undefined(Le)).then(|| symbol.st_value(Le)),
                is_function: symbol.st_type() == elf::STT_FUNC,
            })
        };
        table.iter().map(read).collect()
    }

    fn kind(&self) -> object::Result<Kind> {
        let (segments, size) = (self.header.program_headers(Le, self.data)?, self.data.len().unwrap_or(0));
        if segments.iter().any(|segment| segment.p_offset(Le).saturating_add(segment.p_filesz(Le)) > size) {
            return Ok(Kind::Damaged("a segment reaches past the end of the file".into()));
        }
        if self.sections.is_empty() {
            return Ok(Kind::Opaque("has no section headers"));
        }
        Ok(Kind::Binary(Binary::new(binary::elf::parse(self.data, true)?, self.glibc()?)))
    }

    /// The newest glibc that a needed symbol version comes from. glibc refuses to load a file over a weak symbol's
    /// version too, unless the version itself is marked weak.
    fn glibc(&self) -> object::Result<Option<Glibc>> {
        let Some((mut needs, strings)) = self.sections.gnu_verneed(Le, self.data)? else { return Ok(None) };
        let (strings, mut floor) = (self.strings(strings)?, None);
        while let Some((_, mut versions)) = needs.next()? {
            while let Some(version) = versions.next()? {
                let number = match str::from_utf8(version.name(Le, strings)?).unwrap_or_default() {
                    _ if version.vna_flags.get(Le).contains(elf::VER_FLG_WEAK) => None,
                    "GLIBC_ABI_DT_RELR" => Some("2.36"),
                    name => name.strip_prefix("GLIBC_"),
                };
                floor = floor.max(number.and_then(|number| number.parse().ok()));
            }
        }
        Ok(floor)
    }
}

/// Finds out what a file is.
pub fn classify(path: &Path, arch: Arch) -> Result<Kind> {
    let data = &ReadCache::new(File::open(path)?);
    // The magic number, the class and byte order, the file's type, and the machine.
    let Ok(&[0x7f, b'E', b'L', b'F', class, order, .., 2 | 3, 0, low, high]) = data.read_bytes_at(0, 20) else {
        return Ok(Kind::Other);
    };
    Ok(match elf::Machine(u16::from_le_bytes([low, high])) {
        elf::EM_CUDA | elf::EM_AMDGPU => Kind::Other,
        machine if (machine.0, class, order) == (arch.elf_machine(), 2, 1) => {
            Elf::parse(data).and_then(|elf| elf.kind()).unwrap_or_else(|cause| Kind::Damaged(cause.to_string()))
        }
        _ => Kind::Foreign,
    })
}
