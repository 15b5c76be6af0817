//! All that is particular to Linux.

use std::ffi::{CStr, OsString};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus};
use std::{env, fs, ptr, slice};

pub(crate) use std::os::unix::net::UnixStream as Socket;

/// The dynamic linker's file name.
pub(crate) const LINKER: &str = "ld-linux-x86-64.so.2";
const PAGE: usize = 4096;

/// Zeroed pages between two that fault.
pub(crate) struct Pages {
    start: *mut u8,
    len: usize,
}

impl Pages {
    /// At least `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        let len = len.next_multiple_of(PAGE);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: the mapping is new, and only its inside is opened up.
        unsafe {
            let outer = libc::mmap(ptr::null_mut(), len + 2 * PAGE, libc::PROT_NONE, flags, -1, 0);
            if outer == libc::MAP_FAILED {
                return Err(io::Error::last_os_error());
            }
            let pages = Self { start: outer.cast::<u8>().add(PAGE), len };
            if libc::mprotect(pages.start.cast(), len, libc::PROT_READ | libc::PROT_WRITE) != 0 {
                return Err(io::Error::last_os_error());
            }
            Ok(pages)
        }
    }

    /// The first byte, for C to read and write while no slice is borrowed.
    pub fn pointer(&self) -> *mut u8 {
        self.start
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is mapped and initialised for as long as `self` lives.
        unsafe { slice::from_raw_parts(self.start, self.len) }
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and the borrow is unique.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: this is the range that `new` mapped.
        unsafe { libc::munmap(self.start.sub(PAGE).cast(), self.len + 2 * PAGE) };
    }
}

/// The machine's memory, or the limit of the container if that is lower.
pub(crate) fn memory() -> usize {
    // SAFETY: the call has no preconditions.
    let physical = usize::try_from(unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) }).unwrap_or(1 << 20) * PAGE;
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let own = groups.lines().filter_map(|line| line.splitn(3, ':').nth(2));
    let files = own.flat_map(|group| std::path::Path::new(group).ancestors()).flat_map(|group| {
        let group = group.display();
        [format!("/sys/fs/cgroup{group}/memory.max"), format!("/sys/fs/cgroup/memory{group}/memory.limit_in_bytes")]
    });
    files.filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).fold(physical, usize::min)
}

/// The user's folder for caches.
pub(crate) fn cache_home() -> Option<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(".cache")))
}

/// What a new file gets, before the umask.
pub(crate) fn plain_permissions() -> fs::Permissions {
    fs::Permissions::from_mode(0o666)
}

/// The words that start this program again: its path, after the dynamic linker and its flags if that started it.
pub(crate) fn own_command() -> io::Result<Vec<OsString>> {
    let program = env::current_exe()?;
    if !program.file_name().unwrap_or_default().to_string_lossy().starts_with("ld-") {
        return Ok(vec![program.into()]);
    }
    let line = fs::read("/proc/self/cmdline")?;
    let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0);
    let mut words: Vec<_> = words.map(|word| OsString::from_vec(word.to_vec())).collect();
    words.truncate((words.len() + 1).saturating_sub(env::args_os().len()));
    Ok(words)
}

/// Starts a child whose standard input is a socket to us, and whose output cannot get into our report.
pub(crate) fn spawn_connected(mut command: Command) -> io::Result<(Child, Socket)> {
    let (ours, theirs) = Socket::pair()?;
    command.stdin(std::os::fd::OwnedFd::from(theirs)).stdout(io::stderr());
    Ok((command.spawn()?, ours))
}

/// The child's end of [`spawn_connected`]. From now on the process dies with its parent, even if it hangs.
pub(crate) fn parent_socket() -> io::Result<Socket> {
    // SAFETY: the option takes a signal's number.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Stops or resumes a child.
pub(crate) fn set_paused(child: &Child, paused: bool) {
    // SAFETY: the call touches no memory, and a child that was not waited for still has its number.
    unsafe { libc::kill(child.id() as libc::pid_t, if paused { libc::SIGSTOP } else { libc::SIGCONT }) };
}

/// Runs a program to its end. Ctrl-C goes to it alone, so that a server can be stopped and its recording kept.
pub(crate) fn run_in_foreground(command: &mut Command) -> io::Result<ExitStatus> {
    // SAFETY: `signal` may be called between fork and exec, and the old handler is put back.
    unsafe {
        let old = libc::signal(libc::SIGINT, libc::SIG_IGN);
        let restore = move || {
            libc::signal(libc::SIGINT, old);
            Ok(())
        };
        let status = command.pre_exec(restore).status();
        libc::signal(libc::SIGINT, old);
        status
    }
}

/// How a process ended, to follow its name in a sentence.
pub(crate) fn ending(status: ExitStatus) -> String {
    let Some(signal) = status.signal() else {
        return format!("exited with status {}", status.code().unwrap_or_default());
    };
    // SAFETY: glibc gives terminated text for any number, valid until this thread's next call.
    let name = unsafe { CStr::from_ptr(libc::strsignal(signal)) }.to_string_lossy();
    format!("crashed with signal {signal} ({name})")
}
