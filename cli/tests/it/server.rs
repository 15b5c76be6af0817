//! A server of our own on the loopback interface, which sends the bytes that it is told to.

use crate::fixture::{Outcome, Sandbox, noise, package};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

/// Gives each connection the next reply, and hangs up on all after the last.
pub struct Server {
    pub address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// The reply that never comes.
pub const SILENCE: Vec<u8> = Vec::new();

impl Server {
    pub fn new(replies: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, mut replies) = (server.requests.clone(), replies.into_iter());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                requests.lock().unwrap().push(request.to_lowercase());
                match replies.next() {
                    Some(reply) if reply == SILENCE => drop(stream.read(&mut [0])),
                    Some(reply) => drop(stream.write_all(&reply)),
                    None => {}
                }
            }
        });
        server
    }

    pub fn install(&self, sandbox: &Sandbox, flags: &str) -> Outcome {
        sandbox.run(&format!("install {}/a.zip {flags}", self.address))
    }

    /// Each request's head, in lower case.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

pub fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

pub fn tagged(tag: &str, body: &[u8]) -> Vec<u8> {
    reply(200, &format!("etag: \"{tag}\"\r\n"), body)
}

/// A reply that breaks off after `count` bytes of the body.
pub fn broken(tag: &str, body: &[u8], count: usize) -> Vec<u8> {
    let mut reply = tagged(tag, body);
    reply.truncate(reply.len() - body.len() + count);
    reply
}

pub fn archive(seed: u64) -> Vec<u8> {
    package(&[("a", &noise(seed, 50_000))])
}
