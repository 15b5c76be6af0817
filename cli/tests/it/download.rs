//! Installing from a server of our own, on the loopback interface.

use crate::fixture::{Sandbox, key_pair, names, noise};
use crate::server::{SILENCE, Server, archive, broken, reply, tagged};
use ggml_fat_packaging::Sha256;
use std::fs;
use std::time::{Duration, Instant};

#[test]
fn a_pinned_hash_needs_the_network_once_even_for_repairs() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![reply(200, "", &archive(1))]));
    let pin = format!("--sha256 {}", Sha256::of(archive(1)));
    let folder = server.install(&sandbox, &pin).path();
    ggml_fat_platform::files::remove(&folder.join("a")).unwrap();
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

#[test]
fn a_cut_download_with_no_length_is_not_remembered() {
    let cut = [b"HTTP/1.1 200 X\r\netag: \"1\"\r\nconnection: close\r\n\r\n", &archive(1)[..20_000]].concat();
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![cut, tagged("1", &archive(1))]));
    server.install(&sandbox, "").fails("cut short");
    assert!(server.install(&sandbox, "").path().ends_with(Sha256::of(archive(1)).to_string()));
    assert!(!server.requests()[1].contains("if-"), "{:?}", server.requests());
}

#[test]
fn nothing_that_a_network_sends_displaces_the_cached_package() {
    let page = b"<html>Please sign in</html>";
    let faults =
        [tagged("2", page), tagged("2", b""), tagged("2", &archive(2)[..20_000]), reply(511, "", page), SILENCE];
    let (sandbox, server) = (Sandbox::new(), Server::new([&[tagged("1", &archive(1))], &faults[..]].concat()));
    let folder = server.install(&sandbox, "").path();
    for _ in &faults {
        assert_eq!(server.install(&sandbox, "--warm-timeout 2").says("using the cached copy").path(), folder);
        assert_eq!(server.install(&sandbox, "--offline").path(), folder);
    }
    // A server gets one chance while there is a package to fall back on.
    assert_eq!(server.requests().len(), 1 + faults.len());
}

#[test]
fn a_cache_whose_locks_cannot_be_made_still_serves() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![tagged("1", &archive(1))]));
    let folder = server.install(&sandbox, "").path();
    // Modes do not bind root, so a file stands where each folder that is written to should be.
    for area in ["locks", "staging", "downloads"] {
        fs::remove_dir_all(sandbox.path("cache/v1").join(area)).unwrap();
        sandbox.write(&format!("cache/v1/{area}"), "");
    }
    for flags in [String::new(), "--offline".into(), format!("--sha256 {}", Sha256::of(archive(1)))] {
        assert_eq!(server.install(&sandbox, &flags).path(), folder);
    }
}

#[test]
fn a_stuck_installer_is_named_and_not_waited_for_without_limit() {
    let (sandbox, server) = (Sandbox::new(), Server::new(vec![SILENCE, tagged("1", &archive(1)), SILENCE]));
    let stuck = |requests| {
        let flags = "--quiet --timeout 600 --warm-timeout 600";
        let holder = sandbox.command(&format!("install {}/a.zip {flags}", server.address)).spawn().unwrap();
        while server.requests().len() < requests {
            std::thread::sleep(Duration::from_millis(10));
        }
        holder
    };
    let mut holder = stuck(1);
    let outcome = server.install(&sandbox, "--lock-timeout 1 --json");
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert_eq!(outcome.fails(&format!("process {} still holds", holder.id())).json()["kind"], "busy");

    let folder = server.install(&sandbox, "").path();
    let mut holder = stuck(3);
    let outcome = server.install(&sandbox, "--warm-timeout 1");
    holder.kill().and_then(|()| holder.wait()).unwrap();
    assert_eq!(outcome.says("using the cached copy").path(), folder);
}

#[test]
fn retry_after_is_obeyed_within_a_limit() {
    let wait = |status, text| reply(status, &format!("retry-after: {text}\r\n"), b"");
    let server =
        Server::new(vec![wait(429, "1"), wait(503, "Sun, 06 Nov 1994 08:49:37 GMT"), tagged("1", &archive(1))]);
    let started = Instant::now();
    server.install(&Sandbox::new(), "").succeeds().says("429 Too Many Requests; trying again in 1.0 s");
    assert!(started.elapsed() >= Duration::from_secs(1));
    for text in ["86400", "Fri, 31 Dec 9999 23:59:59 GMT"] {
        Server::new(vec![wait(503, text)]).install(&Sandbox::new(), "").fails("over the limit of 120 s");
    }
}

#[test]
fn an_archive_that_is_ahead_of_its_signature_gives_way_to_the_verified_one() {
    let sandbox = Sandbox::new();
    let (key, _) = (key_pair(&sandbox, "k"), key_pair(&sandbox, "other"));
    let signature = |seed| minisign::sign(None, &key, &archive(seed)[..], None, None).unwrap().into_string();
    let (zip, signed) =
        (|seed: u64| tagged(&seed.to_string(), &archive(seed)), |seed| tagged("s", signature(seed).as_bytes()));
    let replies = [(1, signed(1)), (2, signed(1)), (2, reply(404, "", b"")), (2, signed(1)), (2, signed(2))];
    let server = Server::new(replies.into_iter().flat_map(|(seed, signature)| [zip(seed), signature]).collect());
    let old = server.install(&sandbox, "--key k.pub").path();
    assert_eq!(server.install(&sandbox, "--key k.pub").says("warning: the new archive is refused").path(), old);
    assert_eq!(server.install(&sandbox, "--key k.pub").says("no signature").path(), old);
    server.install(&sandbox, "--key other.pub").fails("not signed with this key");
    assert_eq!(sandbox.installed().len(), 1);
    assert_ne!(server.install(&sandbox, "--key k.pub").path(), old);

    sandbox.write("b.zip", archive(3));
    sandbox.write("b.zip.minisig", signature(3));
    let old = sandbox.run("install b.zip --key k.pub").path();
    sandbox.write("b.zip", archive(4));
    for _ in 0..2 {
        assert_eq!(sandbox.run("install b.zip --key k.pub").says("the new archive is refused").path(), old);
    }
    sandbox.write("b.zip.minisig", signature(4));
    assert_ne!(sandbox.run("install b.zip --key k.pub").path(), old);
}
