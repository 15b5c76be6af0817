//! What the runner and a worker say to each other: a line of JSON, then as many raw bytes as it announces.

use crate::cache::CacheUse;
use crate::report::Status;
use ggml_fat_platform::child::Socket;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::time::Duration;

/// The first message, which a [`Greeting`] answers.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Setup {
    pub library: OsString,
    /// The libggml-base for a library that needs one.
    pub base: Option<OsString>,
    /// Whether to go through that ggml even if the library has `ggml_fat_api`.
    pub through_ggml: bool,
    /// Whether the library stands in for the reference, and should take its plainest paths.
    pub is_reference: bool,
    /// Whether a source may end where its mapping does. QEMU wrongly faults on masked loads there.
    pub tight: bool,
    pub threads: usize,
    pub seed: u64,
    pub cache: Option<OsString>,
}

/// The library's description, or why it is of no use.
pub(crate) type Greeting = Result<String, Refusal>;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Refusal {
    /// It is for another CPU.
    Unrunnable(String),
    Broken(String),
}

/// Each gets one [`Reply`]. Cases are lines of our format.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    Support(String),
    /// Compute and compare: with the bytes that follow if there are any, or else with the f64 reference.
    Test(String),
    /// Compute, and send the result in the form that `Test` takes.
    Expect(String),
    /// Make the inputs and warm up. `Time` may follow, until `Release`.
    Prepare(String),
    Time(Duration),
    Release,
}

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub status: Status,
    /// Why it did not pass; for `Prepare`, the weights' layout if it is not the plain one.
    pub message: String,
    pub error: Option<f64>,
    pub cache: CacheUse,
    pub runs: u64,
    pub elapsed: Duration,
}

impl From<(Status, String)> for Reply {
    fn from((status, message): (Status, String)) -> Self {
        Self { status, message, ..Self::default() }
    }
}

pub(crate) struct Channel(BufReader<Socket>);

impl Channel {
    pub fn new(socket: Socket) -> Self {
        Self(BufReader::new(socket))
    }

    /// Makes sending and receiving fail once they have waited this long.
    pub fn set_limit(&self, limit: Duration) -> io::Result<()> {
        self.0.get_ref().set_limit(limit)
    }

    pub fn send(&mut self, message: &impl Serialize, bytes: &[u8]) -> io::Result<()> {
        let mut line = serde_json::to_vec(&(message, bytes.len()))?;
        line.push(b'\n');
        self.0.get_mut().write_all(&line)?;
        self.0.get_mut().write_all(bytes)
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<(T, Vec<u8>)> {
        let mut line = String::new();
        if self.0.read_line(&mut line)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let (message, len): (T, usize) = serde_json::from_str(&line)?;
        let mut bytes = vec![0; len];
        self.0.read_exact(&mut bytes)?;
        Ok((message, bytes))
    }
}
