//! Whose an installed file is, and changing its folder for all who use it.

use crate::c_path;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::{Command, Stdio};

/// The package of dpkg, rpm or pacman that installed a file.
pub fn package_of(file: &Path) -> Option<String> {
    // With a merged /usr, a package may list the file under either name.
    let short = file.strip_prefix("/usr").ok().map(|rest| Path::new("/").join(rest));
    [file].into_iter().chain(short.as_deref()).find_map(|file| {
        let ask = |program: &str, flags: &[&str]| {
            let answer = Command::new(program).args(flags).arg(file).stdin(Stdio::null()).output().ok()?;
            let lines = answer.status.success().then(|| String::from_utf8_lossy(&answer.stdout))?;
            lines.lines().find(|line| !line.contains("diversion ")).map(String::from)
        };
        let debian = ask("dpkg-query", &["--search"]).and_then(|line| Some(line.split_once(": ")?.0.into()));
        debian
            .or_else(|| ask("rpm", &["--query", "--queryformat", "%{NAME}\n", "--file"]))
            .or_else(|| ask("pacman", &["--query", "--quiet", "--owns"]))
    })
}

/// Whether only the administrator can change what `path` leads to.
pub fn is_administrators(path: &Path) -> bool {
    let is_closed = |path: &Path| path.metadata().is_ok_and(|found| found.uid() == 0 && found.mode() & 0o022 == 0);
    path.canonicalize().is_ok_and(|path| path.ancestors().all(is_closed))
}

/// Whether this user may add files to a folder, on a file system that allows it.
pub fn can_write(folder: &Path) -> bool {
    // SAFETY: the path is a C string.
    c_path::encode(folder).is_some_and(|path| unsafe { libc::access(path.as_ptr(), libc::W_OK | libc::X_OK) } == 0)
}

/// Waits until no other process has the folder locked. The lock ends with the value or the process, and leaves no file.
pub fn lock_folder(folder: &Path) -> io::Result<File> {
    let file = File::open(folder)?;
    match file.lock() {
        // NFS locks only what is open for writing, which a folder cannot be.
        Err(cause) if cause.raw_os_error() != Some(libc::EBADF) => Err(cause),
        _ => Ok(file),
    }
}

/// Lets every user read and run a file, or enter a folder, whatever the umask.
pub fn open_to_all(path: &Path) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(0o755))
}
