//! What a PE file, a program or library of Windows, says of itself: what it needs and what it exports.

mod code;
pub mod linking;

pub use code::{read_code, read_tables};

use super::binaries::{Binary, Kind};
use crate::Result;
use crate::error::IoContext;
use object::read::pe::{ExportTarget, ImageNtHeaders, PeFile64};
use object::{LittleEndian as Le, Object, ReadCache, ReadRef, pe};
use std::fs::File;
use std::path::Path;

/// What every PE file starts with.
pub const MAGIC: &[u8] = b"MZ";

/// Only the parts that are asked for are read, since a GPU backend can be gigabytes.
type Pe<'a> = PeFile64<'a, &'a ReadCache<File>>;

/// Each name that the file exports, with its address unless another file defines it.
fn exports<'a>(file: &Pe<'a>) -> object::Result<Vec<(&'a [u8], Option<u64>)>> {
    let all = file.export_table()?.map(|table| table.exports()).transpose()?.unwrap_or_default();
    let address = |target| match target {
        ExportTarget::Address(relative) => Some(file.relative_address_base().wrapping_add(relative.into())),
        _ => None,
    };
    Ok(all.into_iter().filter_map(|export| Some((export.name?, address(export.target)))).collect())
}

fn kind(file: &Pe) -> object::Result<Kind> {
    if file.section_table().max_section_file_offset() > file.data().len().unwrap_or(0) {
        return Ok(Kind::Damaged("a section reaches past the end of the file".into()));
    }
    let is_program = !file.nt_headers().file_header().characteristics.get(Le).contains(pe::IMAGE_FILE_DLL);
    let mut binary = Binary { is_program, ..Binary::default() };
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    // Those that it loads only on first use are left out: it starts without them.
    if let Some(table) = file.import_table()? {
        for descriptor in table.descriptors()? {
            binary.needed.push(text(table.name(descriptor?.name.get(Le))?));
        }
    }
    let names: Vec<_> = exports(file)?.into_iter().map(|(name, _)| text(name)).collect();
    let is_ours = names.iter().any(|name| name == "ggml_fat_api");
    binary.exports = names.into_iter().filter(|name| is_ours || name.starts_with("ggml_")).collect();
    Ok(Kind::Binary(binary))
}

/// Finds out what a file is.
pub fn classify(path: &Path) -> Result<Kind> {
    let data = &ReadCache::new(File::open(path).cannot("read", path)?);
    let signature =
        pe::ImageDosHeader::parse(data).map(|header| data.read_bytes_at(header.nt_headers_offset().into(), 6));
    let Ok(Ok(&[b'P', b'E', 0, 0, low, high])) = signature else { return Ok(Kind::Other) };
    if pe::Machine(u16::from_le_bytes([low, high])) != pe::IMAGE_FILE_MACHINE_AMD64 {
        return Ok(Kind::Foreign);
    }
    Ok(Pe::parse(data).and_then(|file| kind(&file)).unwrap_or_else(|cause| Kind::Damaged(cause.to_string())))
}
