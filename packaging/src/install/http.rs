//! One HTTP request, with its redirects, credentials, proxy and certificates.

use super::Job;
use crate::Error;
use crate::error::error;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::header::{ACCEPT, ETAG, HeaderName, LAST_MODIFIED, LOCATION, RETRY_AFTER};
use reqwest::{NoProxy, Proxy, redirect};
use serde::{Deserialize, Serialize};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};
use std::{env, fmt, io, iter, thread};
use url::{Host, Url};

const MAX_REDIRECTS: u32 = 10;

/// A bearer token. It cannot be printed.
#[derive(Clone)]
pub struct Token(String);

impl Token {
    /// Takes the token without the space around it; `None` if that leaves nothing.
    pub fn new(text: &str) -> Option<Self> {
        Some(Self(text.trim().into())).filter(|token| !token.0.is_empty())
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Token(..)")
    }
}

/// What a server said that identifies a version of a file.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

impl Validators {
    pub fn of(response: &Response) -> Self {
        let text = |name| header(response, name).map(String::from);
        Self { etag: text(ETAG), last_modified: text(LAST_MODIFIED) }
    }

    /// The value for `If-Range`, which takes no weak tag.
    pub fn strong(&self) -> Option<&String> {
        self.etag.as_ref().filter(|tag| !tag.starts_with("W/")).or(self.last_modified.as_ref())
    }
}

/// Why an attempt failed.
pub enum Failure {
    /// Worth another try.
    Passing(String),
    /// Worth another try once the server's time is up.
    Deferred(String, Duration),
    Lasting(Error),
}

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    str::from_utf8(response.headers().get(name)?.as_bytes()).ok()
}

/// The URL without its credentials and query, which are often secrets.
pub fn redact(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

fn causes<'a>(
    error: &'a (dyn std::error::Error + 'static),
) -> impl Iterator<Item = &'a (dyn std::error::Error + 'static)> {
    iter::successors(Some(error), |error| match error.downcast_ref::<io::Error>() {
        Some(io) => io.get_ref().map(|inner| inner as _),
        None => error.source(),
    })
}

/// What went wrong at the bottom. The layers above it add little but the whole URL.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    causes(error).last().unwrap_or(error).to_string()
}

/// The server's `Retry-After`, in seconds or as a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = header(response, RETRY_AFTER)?.trim();
    let until = |date: SystemTime| date.duration_since(SystemTime::now()).unwrap_or_default();
    text.parse().map(Duration::from_secs).or_else(|_| httpdate::parse_http_date(text).map(until)).ok()
}

/// The proxy for this URL's scheme. The client alone would prefer the upper-case variables, unlike curl, and would go
/// direct when one is malformed.
fn proxy(url: &Url) -> Result<Option<Proxy>, Error> {
    let set = |name: String| Some((env::var(&name).ok().filter(|value| !value.is_empty())?, name));
    let variable = |name: &str| set(name.into()).or_else(|| set(name.to_uppercase()));
    let Some((value, name)) = variable(&format!("{}_proxy", url.scheme())).or_else(|| variable("all_proxy")) else {
        return Ok(None);
    };
    let (exempt, _) = variable("no_proxy").unwrap_or_default();
    if exempt == "*" {
        return Ok(None);
    }
    let proxy = Proxy::all(value).map_err(|_| error!(Config, "{name} does not hold the URL of a proxy"))?;
    Ok(Some(proxy.no_proxy(NoProxy::from_string(&exempt.replace(' ', ",")))))
}

/// Trusts the system's certificates, or Mozilla's where the system has none.
#[allow(deprecated, reason = "ring lacks post-quantum exchange, but the alternative is a long C build")]
fn tls(needed: bool) -> rustls::ClientConfig {
    let mut roots = rustls::RootCertStore::empty();
    if needed {
        roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    }
    if roots.is_empty() {
        roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned());
    }
    let builder = rustls::ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().expect("ring serves every version");
    builder.with_root_certificates(roots).with_no_client_auth()
}

/// Whether nobody on the way can read what is sent to this URL.
fn is_private(url: &Url) -> bool {
    match url.host() {
        _ if url.scheme() == "https" => true,
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

impl Job<'_> {
    /// Returns any response that is neither a redirect nor a failure, and 416. Each server has `patience` to start
    /// its answer.
    ///
    /// The client's own redirects take no `Location` that is not ASCII, and no token that belongs to one origin.
    pub(super) fn get(
        self,
        url: &Url,
        headers: &[(HeaderName, String)],
        patience: Duration,
    ) -> Result<Response, Failure> {
        let lasting = |cause: &str| Failure::Lasting(error!(Network, "cannot download {}: {cause}", redact(url)));
        if self.options.offline {
            return Err(lasting("it is not in the cache, and we are offline"));
        }
        let mut at = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let request = self.request(&at).map_err(Failure::Lasting)?;
            let request = headers.iter().fold(request, |request, (name, value)| request.header(name, value));
            // The client has one limit for the answer's start and for each read after it, and waits for a name server.
            let (sender, answer) = mpsc::channel();
            thread::spawn(move || sender.send(request.send()).ok());
            let response = match answer.recv_timeout(patience) {
                Ok(Ok(response)) => response,
                Ok(Err(cause))
                    if cause.is_builder() || causes(&cause).any(<dyn std::error::Error>::is::<rustls::Error>) =>
                {
                    return Err(lasting(&root_cause(&cause.without_url())));
                }
                Ok(Err(cause)) if !cause.is_timeout() => {
                    return Err(Failure::Passing(root_cause(&cause.without_url())));
                }
                _ => return Err(Failure::Passing(format!("timeout: no answer in {} s", patience.as_secs()))),
            };
            let answered = format!("the server answered {}", response.status());
            match (response.status().as_u16(), retry_after(&response)) {
                (200 | 203 | 206 | 304 | 416, _) => return Ok(response),
                (300..=303 | 307 | 308, _) => at = self.follow(&at, &response).map_err(lasting)?,
                (408 | 429 | 500..=599, Some(wait)) => return Err(Failure::Deferred(answered, wait)),
                (408 | 429 | 500..=599, None) => return Err(Failure::Passing(answered)),
                _ => return Err(lasting(&answered)),
            }
        }
        Err(lasting(&format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn follow(self, from: &Url, response: &Response) -> Result<Url, &'static str> {
        let next = header(response, LOCATION).and_then(|location| from.join(location).ok());
        let next = next.filter(|next| matches!(next.scheme(), "http" | "https"));
        let mut next = next.ok_or("the server redirects to no HTTP(S) URL")?;
        let downgrades = from.scheme() == "https" && next.scheme() == "http";
        if downgrades && self.options.sha256.is_none() && self.options.key.is_none() {
            return Err("the server redirects from HTTPS to HTTP, and no hash or key was given");
        }
        if next.origin() == from.origin() && next.username().is_empty() {
            next.set_username(from.username()).and_then(|()| next.set_password(from.password())).ok();
        }
        Ok(next)
    }

    fn request(self, url: &Url) -> Result<RequestBuilder, Error> {
        let proxy = proxy(url)?;
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .user_agent(concat!("ggml-fat/", env!("CARGO_PKG_VERSION")))
            .tls_backend_preconfigured(tls(url.scheme() == "https" || proxy.is_some()))
            .timeout(self.options.timeout)
            .no_proxy();
        let client = proxy.into_iter().fold(client, reqwest::blocking::ClientBuilder::proxy).build();
        let request =
            client.map_err(|cause| error!(Network, "cannot download: {}", root_cause(&cause)))?.get(url.clone());
        let is_home = self.home.is_some_and(|home| home.origin() == url.origin()) && url.username().is_empty();
        match self.options.token.as_ref().filter(|_| is_home) {
            Some(_) if !is_private(url) => {
                Err(error!(Config, "a token is not sent in the clear to {}; use HTTPS", redact(url)))
            }
            // GitHub's API describes an asset, unless it is asked for the bytes.
            Some(Token(token)) => Ok(request.bearer_auth(token).header(ACCEPT, "application/octet-stream")),
            None => Ok(request),
        }
    }
}
