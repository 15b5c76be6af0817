//! Installing from a server of our own, on the loopback interface.

use crate::fixture::{Outcome, Sandbox, key_pair, names, noise, package};
use ggml_fat_packaging::Sha256;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

/// Gives each connection the next reply, and hangs up on all after the last.
struct Server {
    address: String,
    requests: Arc<Mutex<Vec<String>>>,
}

/// The reply that never comes.
const SILENCE: Vec<u8> = Vec::new();

impl Server {
    fn new(replies: Vec<Vec<u8>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let (requests, mut replies) = (server.requests.clone(), replies.into_iter());
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                loop {
                    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                    let request = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                    requests.lock().unwrap().push(request.to_lowercase());
                    match replies.next() {
                        Some(reply) if reply == SILENCE => drop(stream.read(&mut [0])),
                        Some(reply) => drop(stream.write_all(&reply)),
                        None => {}
                    }
                    if !request.starts_with("CONNECT") {
                        break;
                    }
                }
            }
        });
        server
    }

    fn install(&self, sandbox: &Sandbox, flags: &str) -> Outcome {
        sandbox.run(&format!("install {}/a.zip {flags}", self.address))
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn reply(status: u16, headers: &str, body: &[u8]) -> Vec<u8> {
    [format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

fn tagged(tag: &str, body: &[u8]) -> Vec<u8> {
    reply(200, &format!("etag: \"{tag}\"\r\n"), body)
}

/// A reply that breaks off after `count` bytes of the body.
fn broken(tag: &str, body: &[u8], count: usize) -> Vec<u8> {
    let mut reply = tagged(tag, body);
    reply.truncate(reply.len() - body.len() + count);
    reply
}

fn archive(seed: u64) -> Vec<u8> {
    package(&[("a", &noise(seed, 50_000))])
}

#[test]
fn a_pinned_hash_needs_the_network_once_even_for_repairs() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![reply(200, "", &archive(1))]));
    let pin = format!("--sha256 {}", Sha256::of(archive(1)));
    let folder = server.install(&sandbox, &pin).path();
    fs::remove_file(folder.join("a")).unwrap();
    assert_eq!(server.install(&sandbox, &pin).path(), folder);
    assert_eq!((fs::read(folder.join("a")).unwrap(), server.requests().len()), (noise(1, 50_000), 1));
}

#[test]
fn a_download_with_the_wrong_hash_is_not_kept() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![reply(200, "", &archive(2))]));
    server.install(&sandbox, &format!("--sha256 {}", Sha256::of(archive(1)))).fails("the expected hash");
    assert!(
        ["packages", "archives", "downloads"].iter().all(|area| names(&sandbox.path("cache/v1").join(area)).is_empty())
    );
}

#[test]
fn an_unpinned_url_is_revalidated_and_falls_back_to_the_cache() {
    let replies = vec![tagged("1", &archive(1)), reply(304, "", b""), tagged("2", &archive(2))];
    let (sandbox, server) = (Sandbox::new(), Server::new(replies));
    server.install(&sandbox, "--offline").fails("offline");
    let first = server.install(&sandbox, "").path();
    assert_eq!(server.install(&sandbox, "").path(), first);
    assert!(server.requests()[1].contains("if-none-match: \"1\""));
    let second = server.install(&sandbox, "").path();
    assert_ne!(second, first);
    assert_eq!(server.install(&sandbox, "--offline").path(), second);
    assert_eq!(server.requests().len(), 3);
    assert_eq!(server.install(&sandbox, "--retries 0").says("using the cached copy").path(), second);
}

#[test]
fn a_broken_transfer_resumes_in_the_next_process() {
    let body = archive(1);
    let range = format!("etag: \"1\"\r\ncontent-range: bytes 20000-{}/{}\r\n", body.len() - 1, body.len());
    let server = Server::new(vec![broken("1", &body, 20_000), reply(206, &range, &body[20_000..])]);
    let sandbox = Sandbox::new();
    server.install(&sandbox, "--retries 0").fails("cannot download");
    assert!(server.install(&sandbox, "").path().ends_with(Sha256::of(&body).to_string()));
    assert!(server.requests()[1].contains("range: bytes=20000-\nif-range: \"1\""));
}

#[test]
fn a_file_that_changed_meanwhile_is_not_spliced() {
    let server = Server::new(vec![broken("1", &archive(1), 20_000), tagged("2", &archive(2))]);
    assert!(server.install(&Sandbox::new(), "").path().ends_with(Sha256::of(archive(2)).to_string()));
}

#[test]
fn retries_after_silence_and_server_errors_and_follows_redirects() {
    let replies =
        vec![SILENCE, reply(503, "", b""), reply(302, "location: x/b.zip\r\n", b""), tagged("1", &archive(1))];
    let server = Server::new(replies);
    server.install(&Sandbox::new(), "--timeout 1").succeeds().says("timeout").says("503");
    assert!(server.requests()[3].starts_with("get /x/b.zip "));
}

#[test]
fn lasting_failures_are_not_retried_and_show_no_secret() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![reply(404, "", b""), tagged("1", &archive(1))]));
    let outcome = sandbox.run(&format!("install {}/a.zip?token=hunter2", server.address)).fails("404");
    assert!(!outcome.stderr.contains("hunter2"));
    server.install(&sandbox, "--max-bytes 1000").fails("larger than the limit");
    assert_eq!(server.requests().len(), 2);
    let server = Server::new(vec![reply(302, "location: /a.zip\r\n", b""); 20]);
    server.install(&sandbox, "").fails("more than 10 redirects");
}

#[test]
fn obeys_the_proxy_variables() {
    let (sandbox, origin) = (Sandbox::new(), Server::new(vec![tagged("2", &archive(2))]));
    let proxy = Server::new(vec![b"HTTP/1.1 200 OK\r\n\r\n".to_vec(), tagged("1", &archive(1))]);
    let mut command = sandbox.command(&format!("install {}/a.zip", origin.address));
    command.env("http_proxy", &proxy.address);
    assert!(Outcome::of(&mut command).path().ends_with(Sha256::of(archive(1)).to_string()));
    assert!(Outcome::of(command.env("no_proxy", "127.0.0.1")).path().ends_with(Sha256::of(archive(2)).to_string()));
}

#[test]
fn fetches_the_signature_and_reports_in_json() {
    let (sandbox, body) = (Sandbox::new(), archive(1));
    let signature = minisign::sign(None, &key_pair(&sandbox, "k"), &body[..], None, None).unwrap().into_string();
    let server = Server::new(vec![reply(200, "", &body), reply(200, "", signature.as_bytes())]);
    let outcome = server.install(&sandbox, "--json --key k.pub").succeeds();
    assert!(server.requests()[1].starts_with("get /a.zip.minisig "));
    let events: Vec<serde_json::Value> =
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(events[0]["step"], "download");
    assert!(events.iter().any(|event| event["done"] == body.len() && event["total"] == body.len()));
    assert_eq!((&outcome.json()["event"], &*outcome.stderr), (&"installed".into(), ""));
}
