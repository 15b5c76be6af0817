//! What a PE file, a program or library of Windows, says of itself: what it needs and what it exports.

mod code;
pub mod linking;

pub use code::{read_code, read_tables};

use super::binaries::Kind;
use crate::Result;
use fs_err::File;
use ggml_fat_loader::binary;
use object::read::pe::{ExportTarget, PeFile64};
use object::{Object, ReadCache, ReadRef, pe};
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
    Ok(Kind::Binary(super::binaries::Binary::new(binary::pe::parse(file.data(), true)?, None)))
}

/// Finds out what a file is.
pub fn classify(path: &Path) -> Result<Kind> {
    let data = &ReadCache::new(File::open(path)?);
    let signature =
        pe::ImageDosHeader::parse(data).map(|header| data.read_bytes_at(header.nt_headers_offset().into(), 6));
    let Ok(Ok(&[b'P', b'E', 0, 0, low, high])) = signature else { return Ok(Kind::Other) };
    if pe::Machine(u16::from_le_bytes([low, high])) != pe::IMAGE_FILE_MACHINE_AMD64 {
        return Ok(Kind::Foreign);
    }
    Ok(Pe::parse(data).and_then(|file| kind(&file)).unwrap_or_else(|cause| Kind::Damaged(cause.to_string())))
}
