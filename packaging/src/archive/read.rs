//! Streaming the entries of a zip or a tar, which is told by its first bytes.

use super::zstd;
use crate::error::{error, fail};
use crate::{Error, Manifest, Result, tree};
use std::cell::Cell;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek};

/// The most memory that an xz dictionary or a zstd window may ask for.
const MAX_WINDOW: u64 = 256 << 20;
/// The most bytes of tar headers before one entry. The tar reader holds them in memory.
const MAX_HEADER_BYTES: u64 = 1 << 20;
/// The longest path or link target.
pub const MAX_PATH: usize = 1024;

pub enum Kind {
    File,
    Folder,
    Symlink(String),
    HardLink(String),
}

/// An entry as the archive states it; nothing here is checked yet.
pub struct Entry<'a> {
    pub name: String,
    pub kind: Kind,
    pub mode: Option<u32>,
    pub size: u64,
    pub data: &'a mut dyn Read,
}

pub trait Visitor {
    /// Takes the entry count and unpacked size, where an archive states them up front.
    fn totals(&mut self, entries: u64, bytes: u64) -> Result<()>;
    fn entry(&mut self, entry: Entry) -> Result<()>;
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    error!(Archive, "the archive is damaged or cut short: {cause}")
}

/// Visits every entry. Returns whether the archive is a zip.
pub fn visit(mut file: &File, visitor: &mut dyn Visitor) -> Result<bool> {
    let mut start = Vec::new();
    file.rewind().and_then(|()| file.take(512).read_to_end(&mut start)).and_then(|_| file.rewind()).map_err(damaged)?;
    let input = BufReader::with_capacity(64 << 10, file);
    let mut stream: Box<dyn Read> = match start[..] {
        [b'P', b'K', ..] => return visit_zip(input, visitor).map(|()| true),
        [0x1f, 0x8b, ..] => Box::new(flate2::bufread::MultiGzDecoder::new(input)),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(input, true, (MAX_WINDOW >> 10) as u32))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(zstd::Reader::new(input, MAX_WINDOW))
        }
        _ if start.get(257..262) == Some(b"ustar") => Box::new(input),
        [] => fail!(Archive, "the file is empty"),
        _ => {
            let start = String::from_utf8_lossy(&start[..start.len().min(24)]);
            fail!(Archive, "not a zip, tar, tar.gz, tar.xz or tar.zst archive; it starts with {start:?}")
        }
    };
    visit_tar(&mut stream, visitor).map(|()| false)
}

fn utf8(bytes: &[u8]) -> Result<String> {
    String::from_utf8(bytes.to_vec())
        .map_err(|_| error!(Archive, "the name {:?} is not UTF-8", String::from_utf8_lossy(bytes)))
}

fn visit_zip(input: BufReader<&File>, visitor: &mut dyn Visitor) -> Result<()> {
    let mut zip = zip::ZipArchive::new(input).map_err(damaged)?;
    if zip.has_duplicate_names() {
        fail!(Archive, "the archive holds duplicate entries for one path");
    }
    let (mut order, mut bytes) = (Vec::new(), 0u64);
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(damaged)?;
        bytes = bytes.saturating_add(entry.size());
        order.push((tree::file_name(&entry.name().map_err(damaged)?) != Manifest::FILE_NAME, index));
    }
    visitor.totals(order.len() as u64, bytes)?;
    // The manifest goes first, since it may say that the rest is of no use here.
    order.sort_unstable();
    for (_, index) in order {
        let mut file = zip.by_index(index).map_err(|cause| error!(Archive, "cannot read a zip entry: {cause}"))?;
        // Windows tools write backslashes, which the format forbids.
        let name = file.name().map_err(damaged)?.replace('\\', "/");
        let kind = if file.is_symlink() {
            let mut target = Vec::new();
            file.by_ref().take(MAX_PATH as u64 + 1).read_to_end(&mut target).map_err(damaged)?;
            Kind::Symlink(utf8(&target)?)
        } else if name.ends_with('/') {
            Kind::Folder
        } else {
            Kind::File
        };
        visitor.entry(Entry { name, kind, mode: file.unix_mode(), size: file.size(), data: &mut file })?;
    }
    Ok(())
}

/// A reader that fails once its allowance is spent.
struct Rationed<'a> {
    inner: &'a mut dyn Read,
    allowance: &'a Cell<u64>,
}

impl Read for Rationed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        let left = self.allowance.get().checked_sub(count as u64);
        self.allowance.set(left.ok_or_else(|| io::Error::other("over 1 MiB of it belongs to no file"))?);
        Ok(count)
    }
}

fn visit_tar(stream: &mut dyn Read, visitor: &mut dyn Visitor) -> Result<()> {
    use tar::EntryType;
    let allowance = Cell::new(MAX_HEADER_BYTES);
    let mut tar = tar::Archive::new(Rationed { inner: stream, allowance: &allowance });
    for entry in tar.entries().map_err(damaged)? {
        let mut entry = entry.map_err(damaged)?;
        let name = utf8(&entry.path_bytes())?;
        let target = || utf8(&entry.link_name_bytes().unwrap_or_default());
        let kind = match entry.header().entry_type() {
            EntryType::Directory => Kind::Folder,
            EntryType::Regular if name.ends_with('/') => Kind::Folder,
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
            EntryType::Symlink => Kind::Symlink(target()?),
            EntryType::Link => Kind::HardLink(target()?),
            EntryType::XGlobalHeader => continue,
            _ => fail!(Archive, "{name:?} is a device or a pipe, not a file, a folder or a link"),
        };
        let (mode, size) = (entry.header().mode().ok(), entry.size());
        allowance.set(size.saturating_add(MAX_HEADER_BYTES));
        visitor.entry(Entry { name, kind, mode, size, data: &mut entry })?;
        allowance.set(MAX_HEADER_BYTES);
    }
    // The compressor's checksum comes after the end of the tar.
    io::copy(&mut tar.into_inner(), &mut io::sink()).map(drop).map_err(damaged)
}
