//! The process in which a library runs. Whatever the library does to it costs only the case in hand.

mod backend;
mod buffers;
mod ggml;
mod ggml_abi;

use crate::cache::{Cache, hash};
use crate::files::native;
use crate::protocol::{Channel, Greeting, Reply, Request, Setup};
use crate::report::Status;
use backend::{Backend, MAX_BATCH};
use buffers::{Buffers, Snapshot};
use ggml_fat_platform::child;
use ggml_fat_reference::{Case, Expected, REVISION};
use std::time::{Duration, Instant};
use std::{fs, io};

/// A quick case is computed in batches of about this length, so that the call's own cost does not count.
const BATCH_TIME: Duration = Duration::from_micros(200);

/// Why a case did not pass.
struct Stop(Status, String);

impl From<String> for Stop {
    fn from(message: String) -> Self {
        Self(Status::Failed, message)
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        error.to_string().into()
    }
}

struct Worker {
    setup: Setup,
    backend: Box<dyn Backend>,
    channel: Channel,
    cache: Cache,
    /// What identifies the code behind this worker's reference results.
    oracle: String,
}

/// Answers the runner until it hangs up.
pub(crate) fn serve() -> io::Result<()> {
    let mut channel = Channel::new(child::parent_socket()?);
    let (setup, _): (Setup, _) = channel.receive()?;
    let backend = match backend::open(&setup) {
        Ok(backend) => backend,
        Err(refusal) => return channel.send(&Greeting::Err(refusal), &[]),
    };
    channel.send(&Greeting::Ok(backend.description()), &[])?;
    // The published command does not run this crate's build script, and its version fixes the reference's source.
    let source = option_env!("REFERENCE_SOURCE").unwrap_or_default();
    let mut oracle = format!("{} {source} {REVISION}", env!("CARGO_PKG_VERSION"));
    if setup.is_reference {
        let files = setup.base.iter().chain([&setup.library]).map(|path| fs::read(path).map(|bytes| hash(&bytes)));
        oracle = format!("{oracle} {:?} {}", files.collect::<io::Result<Vec<_>>>()?, setup.threads);
    }
    let mut worker = Worker { cache: Cache(setup.cache.clone().map(Into::into)), setup, backend, channel, oracle };
    while let Ok((request, given)) = worker.channel.receive() {
        let mut reply = Reply::default();
        let bytes = worker.answer(&request, given, &mut reply).unwrap_or_else(|Stop(status, message)| {
            (reply.status, reply.message) = (status, message);
            Vec::new()
        });
        worker.channel.send(&reply, &bytes)?;
    }
    Ok(())
}

impl Worker {
    fn answer(&mut self, request: &Request, given: Vec<u8>, reply: &mut Reply) -> Result<Vec<u8>, Stop> {
        let (Request::Support(line) | Request::Test(line) | Request::Expect(line) | Request::Prepare(line)) = request
        else {
            return Ok(Vec::new());
        };
        let case = native::parse_line(line)?.case;
        let layouts = self.backend.layouts(&case).map_err(|why| Stop(Status::Unsupported, why))?;
        match request {
            Request::Test(_) => self.test(&case, &layouts, given, reply)?,
            Request::Expect(_) => return self.expect(&case, reply),
            Request::Prepare(_) => self.time(&case, &layouts[layouts.len() - 1])?,
            _ => {}
        }
        Ok(Vec::new())
    }

    /// The inputs go in by their hashes, so the key holds even if the way of making them changes.
    fn key(&self, case: &Case, inputs: &Snapshot) -> String {
        format!("{} {} {:?}", self.oracle, native::nameless(case), inputs.sources)
    }

    fn test(&mut self, case: &Case, layouts: &[String], mut bytes: Vec<u8>, reply: &mut Reply) -> Result<(), Stop> {
        for layout in layouts {
            let mut buffers = Buffers::new(case, self.setup.seed, self.setup.tight && self.backend.reads_exactly())?;
            let before = buffers.snapshot(case);
            if bytes.is_empty() {
                let compute = || Ok::<_, Stop>(case.expect(&buffers.sources()).to_bytes());
                bytes = self.cache.get_or(&self.key(case, &before), &mut reply.cache, compute)?;
            }
            let expected = Expected::from_bytes(&bytes).ok_or("the reference result is unreadable".to_owned())?;
            let check = || {
                self.backend.bind(case, &mut buffers, layout)?(1)?;
                buffers.check(case, before)?;
                case.compare(&expected, buffers.result()).map_err(|mismatch| mismatch.to_string())
            };
            let error = check().map_err(|why| if layout.is_empty() { why } else { format!("in {layout}: {why}") })?;
            reply.error = Some(error.max(reply.error.unwrap_or(0.0)));
        }
        reply.message = layouts[1..].iter().map(|layout| format!("also in {layout}")).collect::<Vec<_>>().join(", ");
        Ok(())
    }

    fn expect(&mut self, case: &Case, reply: &mut Reply) -> Result<Vec<u8>, Stop> {
        let mut buffers = Buffers::new(case, self.setup.seed, false)?;
        self.cache.get_or(&self.key(case, &buffers.snapshot(case)), &mut reply.cache, || {
            self.backend.bind(case, &mut buffers, "")?(1)?;
            Ok(Expected::from_result(case, buffers.result()).to_bytes())
        })
    }

    /// Answers `Prepare` and each `Time` after it. The caller answers the `Release`.
    fn time(&mut self, case: &Case, layout: &str) -> Result<(), Stop> {
        let mut buffers = Buffers::new(case, self.setup.seed, false)?;
        let mut run = self.backend.bind(case, &mut buffers, layout)?;
        run(1)?;
        self.channel.send(&Reply::from((Status::Passed, layout.to_owned())), &[])?;
        while let (Request::Time(length), _) = self.channel.receive()? {
            let (start, mut reply, mut batch) = (Instant::now(), Reply::default(), 1);
            while reply.runs == 0 || reply.elapsed < length {
                run(batch)?;
                reply.runs += batch as u64;
                reply.elapsed = start.elapsed();
                batch = ((BATCH_TIME.div_duration_f64(reply.elapsed) * reply.runs as f64) as usize).clamp(1, MAX_BATCH);
            }
            self.channel.send(&reply, &[])?;
        }
        Ok(())
    }
}
