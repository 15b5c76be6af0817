//! PE files. A DLL has no name but its file's.

use super::Binary;
use object::read::pe::{Import, PeFile64};
use object::{Architecture, LittleEndian as Le, Object, ReadRef, pe::ImageNtHeaders64 as Headers};

impl Binary {
    pub(super) fn parse<'a>(data: impl ReadRef<'a>, wanted: impl Fn(&Self) -> bool) -> Option<Self> {
        let file = PeFile64::parse(data).ok().filter(|file| file.architecture() == Architecture::X86_64)?;
        let (mut binary, text) = (Self::default(), |bytes| String::from_utf8_lossy(bytes).into_owned());
        if let Some(table) = file.import_table().ok()? {
            for library in table.descriptors().ok()?.flatten() {
                binary.needed.push(text(table.name(library.name.get(Le)).ok()?));
                let mut thunks = table.thunks(library.first_thunk.get(Le)).ok()?;
                while let Some(thunk) = thunks.next::<Headers>().ok()? {
                    if let Ok(Import::Name(_, name)) = table.import::<Headers>(thunk) {
                        binary.imports.insert(text(name));
                    }
                }
            }
        }
        if let Some(table) = wanted(&binary).then(|| file.export_table().ok())?? {
            binary.exports = table.exports().ok()?.into_iter().filter_map(|export| export.name.map(text)).collect();
        }
        Some(binary)
    }
}

/// A copy of a library that can go by another name, as any can.
#[expect(clippy::unnecessary_wraps, reason = "an ELF file may have no room for the name")]
pub fn renamed(library: &[u8], _name: &str) -> Option<Vec<u8>> {
    Some(library.to_vec())
}
