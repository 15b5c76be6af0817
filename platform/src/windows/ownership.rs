//! Whose an installed file is, and changing its folder for all who use it.

use std::fs::File;
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::FILE_FLAG_DELETE_ON_CLOSE;

/// The system's package that installed a file. Windows keeps no such list.
pub fn package_of(_file: &Path) -> Option<String> {
    None
}

/// Whether only the administrator can change what `path` leads to. That is not worked out here.
pub fn is_administrators(_path: &Path) -> bool {
    false
}

/// Whether this user may add files to a folder, on a file system that allows it.
pub fn can_write(folder: &Path) -> bool {
    tempfile::tempfile_in(folder).is_ok()
}

/// Waits until no other process has the folder locked. The lock ends with the value or the process, and leaves no file.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let mut options = File::options();
    options.write(true).create(true).truncate(false).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    loop {
        match options.open(folder.join(".ggml-fat.lock")) {
            Err(cause) if cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) => {
                std::thread::sleep(Duration::from_millis(20));
            }
            outcome => return outcome,
        }
    }
}

/// Lets every user of its folder read and run a file. Here it inherits that.
pub fn open_to_all(_path: &Path) -> io::Result<()> {
    Ok(())
}
