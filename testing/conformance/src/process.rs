//! The runner's end of a worker.

use crate::protocol::{Channel, Greeting, Refusal, Reply, Request, Setup};
use crate::report::Status;
use ggml_fat_platform::child;
use serde::{Serialize, de::DeserializeOwned};
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

/// The least time that a library gets to load.
const START_LIMIT: Duration = Duration::from_mins(1);

/// How to start a worker for one library.
#[derive(Clone)]
pub(crate) struct Launch {
    pub command: Vec<OsString>,
    pub setup: Setup,
    pub limit: Option<Duration>,
    /// The file that the library is to write its plans to.
    pub plans: Option<PathBuf>,
}

/// A worker, which is started when it is first needed and again after it has been lost.
pub(crate) struct Worker {
    launch: Launch,
    process: Option<Process>,
}

struct Process {
    child: Child,
    channel: Channel,
}

impl Worker {
    pub fn new(launch: &Launch) -> Self {
        Self { launch: launch.clone(), process: None }
    }

    /// Starts it now, and gives the library's description.
    pub fn start(&mut self) -> Greeting {
        let Launch { command: words, setup, limit, plans } = &self.launch;
        let mut command = Command::new(&words[0]);
        // A worker must run the library that it is told to, quietly. Upstream's abort would start a debugger.
        for name in [
            "GGML_CPU_VARIANT",
            "GGML_CPU_MAX",
            "GGML_CPU_DISABLE",
            "GGML_FAT_RECORD",
            "GGML_FAT_PLAN",
            "GGML_FAT_PROFILE",
            "GGML_FAT_JOBS",
        ] {
            command.env_remove(name);
        }
        command.args(&words[1..]).args(["ops", "--worker"]).env("GGML_NO_BACKTRACE", "1");
        command.envs(plans.iter().map(|file| ("GGML_FAT_PLAN", file)));
        let (started, socket) = child::spawn_connected(command)
            .map_err(|cause| Refusal::Broken(format!("cannot start {}: {cause}", words[0].display())))?;
        let mut process = Process { child: started, channel: Channel::new(socket) };
        let (greeting, _) = process
            .exchange::<Greeting>(setup, &[], START_LIMIT.max(limit.unwrap_or_default()))
            .map_err(|ending| Refusal::Broken(format!("the worker {ending} while loading it")))?;
        self.process = greeting.is_ok().then_some(process);
        greeting
    }

    /// A crash or a hang comes back as a failure.
    pub fn ask(&mut self, request: &Request, bytes: &[u8], limit: Duration) -> (Reply, Vec<u8>) {
        let failure = |message| ((Status::Failed, message).into(), Vec::new());
        if self.process.is_none()
            && let Err(Refusal::Broken(why) | Refusal::Unrunnable(why)) = self.start()
        {
            return failure(why);
        }
        let mut process = self.process.take().expect("it has just been started");
        let (reply, bytes) = process.exchange(request, bytes, limit).unwrap_or_else(failure);
        // A kernel that failed may have damaged its process, and the next case is not to blame for that.
        self.process = (reply.status != Status::Failed).then_some(process);
        (reply, bytes)
    }

    /// A paused worker's threads cannot spin while another library is timed.
    pub fn set_paused(&self, paused: bool) {
        self.process.iter().for_each(|process| child::set_paused(&process.child, paused));
    }
}

impl Process {
    fn exchange<T: DeserializeOwned>(
        &mut self,
        message: &impl Serialize,
        bytes: &[u8],
        limit: Duration,
    ) -> Result<(T, Vec<u8>), String> {
        let sent = self.channel.set_limit(limit).and_then(|()| self.channel.send(message, bytes));
        sent.and_then(|()| self.channel.receive()).map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::TimedOut => format!("timed out after {} s", limit.as_secs_f64()),
            ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => self.end(),
            _ => format!("gave a garbled answer ({error})"),
        })
    }

    /// Killing a process that is already on its way out leaves its status as it was.
    fn end(&mut self) -> String {
        let _ = self.child.kill();
        self.child.wait().map_or_else(|error| format!("was lost ({error})"), child::ending)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.end();
    }
}
