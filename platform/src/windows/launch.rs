//! Handing this process over to another program.

use super::{child, snapshot, trial};
use std::os::windows::io::{AsRawHandle, HandleOrNull, OwnedHandle, RawHandle};
use std::path::Path;
use std::process::{Child, Command};
use std::{env, io, ptr};
use windows_sys::Win32::System::JobObjects as job;
use windows_sys::Win32::System::Threading::{
    GetCurrentProcess, INFINITE, PROCESS_SYNCHRONIZE, TerminateProcess, WaitForSingleObject,
};

/// Runs the command so that its streams, Ctrl-C and its status are this process's, and so that it ends if this process
/// is killed. It returns only if the program cannot be started.
pub fn become_program(command: &mut Command) -> io::Error {
    // SAFETY: the call only gives a constant.
    let job = deadly_job(unsafe { GetCurrentProcess() });
    let outcome = child::run_in_foreground(command);
    if let Some(job) = &job {
        // What the program left running stays.
        set_limits(job, 0);
    }
    match outcome {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(cause) => cause,
    }
}

/// Starts a child that is killed when this process ends, however that happens.
pub fn spawn_dependent(command: &mut Command) -> io::Result<Child> {
    command.spawn().inspect(|child| std::mem::forget(deadly_job(child.as_raw_handle())))
}

/// A job that holds the process, and kills what it holds when its handle is closed.
fn deadly_job(process: RawHandle) -> Option<OwnedHandle> {
    // SAFETY: the job's handle is new or null, and the process's is open.
    unsafe {
        let job = OwnedHandle::try_from(HandleOrNull::from_raw_handle(job::CreateJobObjectW(ptr::null(), ptr::null())));
        let job = job.ok().filter(|job| job::AssignProcessToJobObject(job.as_raw_handle(), process) != 0);
        job.inspect(|job| set_limits(job, job::JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE))
    }
}

fn set_limits(job: &OwnedHandle, flags: u32) {
    let mut limits = job::JOBOBJECT_EXTENDED_LIMIT_INFORMATION::default();
    limits.BasicLimitInformation.LimitFlags = flags | job::JOB_OBJECT_LIMIT_BREAKAWAY_OK;
    let (class, size) = (job::JobObjectExtendedLimitInformation, size_of_val(&limits) as u32);
    // SAFETY: the size is the limits' own.
    unsafe { job::SetInformationJobObject(job.as_raw_handle(), class, (&raw const limits).cast(), size) };
}

/// From now on this process is killed when its parent ends, even if it hangs, and a crash raises no dialog.
pub fn end_with_parent() {
    trial::crash_quietly();
    let parent = snapshot::processes().find(|&(id, _)| id == std::process::id());
    if let Some(parent) = parent.and_then(|(_, parent)| snapshot::open_process(parent, PROCESS_SYNCHRONIZE)) {
        // SAFETY: the handle is open.
        std::thread::spawn(move || unsafe {
            WaitForSingleObject(parent.as_raw_handle(), INFINITE);
            TerminateProcess(GetCurrentProcess(), 1);
        });
    }
}

/// Has a child look in `folders` for what the libraries that it opens need, if a program would.
pub fn search_in(command: &mut Command, folders: &[&Path]) {
    let plain = |folder: &&Path| {
        let text = folder.to_str().and_then(|text| text.strip_prefix(r"\\?\"));
        text.map_or(folder.into(), |rest| {
            rest.strip_prefix("UNC").map_or(rest.into(), |share| format!(r"\{share}").into())
        })
    };
    let others = env::var_os("PATH").unwrap_or_default();
    if let Ok(all) = env::join_paths(folders.iter().map(plain).chain(env::split_paths(&others))) {
        command.env("PATH", all);
    }
}
