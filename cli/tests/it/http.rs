//! Proxies, credentials and the corners of HTTP, which are as curl has them.

use crate::fixture::{Outcome, Sandbox};
use crate::server::{Server, archive, reply};
use std::fs;
use std::path::Path;

fn serving() -> Server {
    Server::new(vec![reply(200, "", &archive(1))])
}

fn redirect(location: &str) -> Vec<u8> {
    reply(302, &format!("location: {location}\r\n"), b"")
}

#[test]
#[cfg(unix)]
fn no_proxy_takes_spaces_ranges_and_domains() {
    // Every name leads to this machine, and no name server is asked.
    let source = r#"#define _GNU_SOURCE
        #include <dlfcn.h>
        int getaddrinfo(const char *name, const char *port, const void *hints, void *found) {
            return ((__typeof__(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo"))("127.0.0.1", port, hints, found); }"#;
    let sandbox = Sandbox::new();
    sandbox.cc("resolver.so", source, "-ldl");
    for (host, no_proxy, is_direct) in [
        ("127.0.0.1", "", false),
        ("127.0.0.1", "*", true),
        ("127.0.0.1", "localhost, 127.0.0.1", true),
        ("127.0.0.1", "localhost 127.0.0.1", true),
        ("127.0.0.1", "127.0.0.0/8", true),
        ("127.0.0.1", "127.0.1.0/24", false),
        ("corp.test", ".corp.test", true),
        ("files.corp.test", "Corp.Test", true),
        ("files.corp.test", "orp.test", false),
    ] {
        let (origin, proxy) = (serving(), serving());
        let mut command = sandbox.command(&format!("install {}/a.zip", origin.address.replace("127.0.0.1", host)));
        command.env("LD_PRELOAD", "./resolver.so");
        let outcome = Outcome::of(command.env("http_proxy", &proxy.address).env("no_proxy", no_proxy));
        assert_eq!(proxy.requests().is_empty(), is_direct, "{host} with {no_proxy:?}");
        outcome.succeeds();
    }
}

#[test]
fn a_malformed_proxy_is_not_passed_over() {
    let (origin, sandbox) = (serving(), Sandbox::new());
    let mut command = sandbox.command(&format!("install {}/a.zip", origin.address));
    Outcome::of(command.env("http_proxy", "http://[")).fails("http_proxy does not hold the URL of a proxy");
    assert!(origin.requests().is_empty());
}

#[test]
fn redirects_early_hints_and_203_are_taken() {
    let hinted = [b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\n", &reply(203, "", &archive(1))[..]].concat();
    let server = Server::new(vec![redirect("get?from=s3://b/a.zip"), redirect("/café.zip"), hinted]);
    server.install(&Sandbox::new(), "").succeeds();
    assert!(server.requests()[1].starts_with("get /get?from=s3://b/a.zip "));
    assert!(server.requests()[2].starts_with("get /caf%c3%a9.zip "));
}

#[test]
fn a_password_is_decoded_and_stays_with_its_host() {
    let other = serving();
    let home = Server::new(vec![redirect("/b.zip"), redirect(&other.address)]);
    let url = home.address.replace("//", "//ann:p%40ss%2Fword@");
    assert!(!Sandbox::new().run(&format!("install {url}/a.zip")).succeeds().stderr.contains("word"));
    // `ann:p@ss/word` in base64.
    let header = "authorization: basic YW5uOnBAc3Mvd29yZA==".to_lowercase();
    assert!(home.requests().iter().all(|request| request.contains(&header)), "{:?}", home.requests());
    assert!(!other.requests()[0].contains("authorization"));
}

fn holds(path: &Path, text: &str) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().any(|entry| holds(&entry.path(), text)),
        Err(_) => String::from_utf8_lossy(&fs::read(path).unwrap()).contains(text),
    }
}

#[test]
fn a_token_goes_to_the_source_alone_and_is_never_shown_or_stored() {
    let (sandbox, other) = (Sandbox::new(), serving());
    let home = Server::new(vec![redirect(&other.address), reply(401, "", b"")]);
    let install = |url: &str, token| {
        let mut command = sandbox.command(&format!("install {url} --json"));
        let outcome = Outcome::of(command.env("GGML_FAT_TOKEN", token));
        assert!(!outcome.stdout.contains("hunter2") && !outcome.stderr.contains("hunter2"), "{outcome:?}");
        outcome
    };
    install(&format!("{}/a.zip", home.address), "hunter2\r\n").succeeds();
    install(&format!("{}/b.zip", home.address), "hunter2").fails("401");
    install(&format!("{}/c.zip", home.address), "hunter2\nx").fails("cannot download");
    assert!(home.requests()[0].contains("authorization: bearer hunter2\n"));
    assert!(!other.requests()[0].contains("hunter2"));
    assert!(!holds(&sandbox.path("cache"), "hunter2"));

    // The proxy is the only way to this host.
    let proxy = serving();
    let mut command = sandbox.command("install http://files.test/a.zip");
    Outcome::of(command.env("GGML_FAT_TOKEN", "hunter2").env("http_proxy", &proxy.address)).fails("in the clear");
    assert!(proxy.requests().is_empty());
}
