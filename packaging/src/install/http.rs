//! One HTTP request, with its redirects, proxy and certificates.

use super::Job;
use crate::Error;
use crate::error::error;
use serde::{Deserialize, Serialize};
use std::{env, sync::Arc};
use ureq::http::{Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body, Proxy};

const MAX_REDIRECTS: u32 = 10;

/// What a server said that identifies a version of a file.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Validators {
    pub etag: Option<String>,
    pub last_modified: Option<String>,
}

impl Validators {
    pub fn of(response: &Response<Body>) -> Self {
        let text = |name| header(response, name).map(String::from);
        Self { etag: text("etag"), last_modified: text("last-modified") }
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
    Lasting(Error),
}

pub fn header<'a>(response: &'a Response<Body>, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The URL without its credentials and query, which are often secrets.
pub fn redact(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or_default();
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let host = rest[..rest.find('/').unwrap_or(rest.len())].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host..])
}

/// Escapes what people type into a URL but may not be sent.
fn parse(url: &str) -> Option<Uri> {
    const UNSENDABLE: &percent_encoding::AsciiSet = &percent_encoding::CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>');
    let uri: Uri = percent_encoding::utf8_percent_encode(url, UNSENDABLE).to_string().parse().ok()?;
    (matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some()).then_some(uri)
}

fn follow(from: &Uri, location: &str) -> Option<Uri> {
    let (scheme, authority) = (from.scheme_str()?, from.authority()?);
    parse(&match location.split_once("://") {
        Some((start, _)) if !start.contains(['/', '?']) => location.to_owned(),
        _ if location.starts_with("//") => format!("{scheme}:{location}"),
        _ if location.starts_with('/') => format!("{scheme}://{authority}{location}"),
        _ if location.starts_with('?') => format!("{scheme}://{authority}{}{location}", from.path()),
        _ => {
            let path = crate::tree::normalise(&format!("{}/{location}", crate::tree::folder(from.path())))?;
            format!("{scheme}://{authority}/{path}")
        }
    })
}

/// The proxy for this URL's scheme. ureq alone would use any of the variables for any scheme.
fn proxy(uri: &Uri) -> Result<Option<Proxy>, Error> {
    let own =
        if uri.scheme_str() == Some("https") { ["https_proxy", "HTTPS_PROXY"] } else { ["http_proxy", "HTTP_PROXY"] };
    let set = |name| Some((name, env::var(name).ok().filter(|value| !value.is_empty())?));
    let Some((name, value)) = own.into_iter().chain(["all_proxy", "ALL_PROXY"]).find_map(set) else { return Ok(None) };
    if Proxy::try_from_env().is_some_and(|proxy| proxy.is_no_proxy(uri)) {
        return Ok(None);
    }
    let proxy = Proxy::new(&value).ok().filter(|_| !value.to_ascii_lowercase().starts_with("socks"));
    proxy.map(Some).ok_or_else(|| error!(Config, "{name} does not hold the URL of an HTTP proxy"))
}

/// Trusts the system's certificates, or Mozilla's where the system has none.
#[allow(deprecated, reason = "ring lacks post-quantum exchange, but the alternative is a long C build")]
fn tls(needed: bool) -> TlsConfig {
    let system = if needed { rustls_native_certs::load_native_certs().certs } else { Vec::new() };
    let system: Vec<_> = system.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    TlsConfig::builder()
        .root_certs(if system.is_empty() { RootCerts::WebPki } else { RootCerts::new_with_certs(&system) })
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .build()
}

impl Job<'_> {
    /// Returns any response that is neither a redirect nor a failure, and 416.
    pub(super) fn get(self, url: &str, headers: &[(&str, String)]) -> Result<Response<Body>, Failure> {
        let lasting = |cause: &str| Failure::Lasting(error!(Network, "cannot download {}: {cause}", redact(url)));
        if self.options.offline {
            return Err(lasting("it is not in the cache, and we are offline"));
        }
        let mut uri = parse(url).ok_or_else(|| Failure::Lasting(error!(Config, "{} is not a URL", redact(url))))?;
        for _ in 0..=MAX_REDIRECTS {
            let response = self.send(&uri, headers).map_err(|failure| match failure {
                Failure::Lasting(error) => {
                    Failure::Lasting(error.within(format_args!("cannot download {}", redact(url))))
                }
                passing @ Failure::Passing(_) => passing,
            })?;
            let status = response.status();
            match status.as_u16() {
                200 | 206 | 304 | 416 => return Ok(response),
                301..=303 | 307 | 308 => {
                    let next = header(&response, "location").and_then(|location| follow(&uri, location));
                    let next = next.ok_or_else(|| lasting("the server redirects to no HTTP(S) URL"))?;
                    let downgrades = uri.scheme_str() == Some("https") && next.scheme_str() == Some("http");
                    if downgrades && self.options.sha256.is_none() && self.options.key.is_none() {
                        return Err(lasting("the server redirects from HTTPS to HTTP, and no hash or key was given"));
                    }
                    uri = next;
                }
                408 | 429 | 500..=599 => return Err(Failure::Passing(format!("the server answered {status}"))),
                _ => return Err(lasting(&format!("the server answered {status}"))),
            }
        }
        Err(lasting(&format!("more than {MAX_REDIRECTS} redirects")))
    }

    fn send(self, uri: &Uri, headers: &[(&str, String)]) -> Result<Response<Body>, Failure> {
        let (timeout, proxy) = (Some(self.options.timeout), proxy(uri).map_err(Failure::Lasting)?);
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(concat!("ggml-fat/", env!("CARGO_PKG_VERSION")))
            .tls_config(tls(uri.scheme_str() == Some("https") || proxy.is_some()))
            .proxy(proxy)
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_per_read(timeout)
            .timeout_per_write(timeout);
        let request = config.build().new_agent().get(uri);
        headers.iter().fold(request, |request, (name, value)| request.header(*name, value)).call().map_err(|cause| {
            // rustls reports a bad certificate as invalid data.
            match &cause {
                ureq::Error::Io(io) if io.kind() == std::io::ErrorKind::InvalidData => {
                    Failure::Lasting(error!(Network, "{io}"))
                }
                _ => Failure::Passing(cause.to_string()),
            }
        })
    }
}
