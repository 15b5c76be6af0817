//! Writing an archive that depends on nothing but its files' names, modes and bytes.

use super::Format;
use crate::{Event, FileEntry, Progress, Result};
use fs_err::File;
use ggml_fat_platform::files::cannot;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// Every entry's time: 1980-01-01, the earliest that zip can store.
const EPOCH: u64 = 315_532_800;

/// Writes `files`, found under `root`, in the order given.
pub fn write(
    format: Format,
    level: Option<u32>,
    root: &Path,
    files: &[FileEntry],
    to: &Path,
    progress: Progress,
) -> Result<()> {
    let (contents, level) = (Contents { root, files, progress }, level.unwrap_or(format.usual_level()));
    let write = || {
        let mut out = BufWriter::new(File::create(to)?);
        match format {
            Format::Zip => contents.zip(&mut out, level)?,
            Format::TarGz => {
                contents.tar(flate2::write::GzEncoder::new(&mut out, flate2::Compression::new(level)))?.finish()?;
            }
            Format::TarXz => {
                contents
                    .tar(lzma_rust2::XzWriter::new(&mut out, lzma_rust2::XzOptions::with_preset(level))?)?
                    .finish()?;
            }
            Format::TarZst => {
                let mut encoder = zstd::Encoder::new(&mut out, level as i32)?;
                encoder.include_checksum(true)?;
                contents.tar(encoder)?.finish()?;
            }
        }
        out.into_inner()?.sync_all()
    };
    Ok(write().map_err(cannot("write", to))?)
}

struct Contents<'a> {
    root: &'a Path,
    files: &'a [FileEntry],
    progress: Progress<'a>,
}

impl Contents<'_> {
    fn each(&self, mut add: impl FnMut(&FileEntry, File) -> io::Result<()>) -> io::Result<()> {
        let (mut done, total) = (0, self.files.iter().map(|file| file.size).sum());
        for file in self.files {
            add(file, File::open(self.root.join(&file.path))?)?;
            done += file.size;
            (self.progress)(Event::Progress { done, total: Some(total) });
        }
        Ok(())
    }

    fn zip(&self, out: &mut BufWriter<File>, level: u32) -> io::Result<()> {
        let mut zip = zip::ZipWriter::new(out);
        self.each(|file, mut content| {
            let options = zip::write::SimpleFileOptions::default()
                .compression_method(zip::CompressionMethod::Deflated)
                .compression_level(Some(level.into()))
                .last_modified_time(zip::DateTime::default())
                .unix_permissions(file.mode)
                .large_file(file.size > 3 << 30);
            zip.start_file(&file.path, options)?;
            io::copy(&mut content, &mut zip).map(drop)
        })?;
        zip.finish()?;
        Ok(())
    }

    fn tar<W: Write>(&self, out: W) -> io::Result<W> {
        let mut tar = tar::Builder::new(out);
        self.each(|file, content| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_size(file.size);
            header.set_mode(file.mode);
            header.set_mtime(EPOCH);
            header.set_uid(0);
            header.set_gid(0);
            tar.append_data(&mut header, &file.path, content)
        })?;
        tar.into_inner()
    }
}
