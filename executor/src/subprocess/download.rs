//! Downloads, with the certificates and logins that pip and cargo are set to use.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use reqwest::blocking::{Client, RequestBuilder, Response};
use reqwest::{Certificate, StatusCode};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::project::SOURCE_TOKEN;
use samebits_sandbox::PathTokens;
use url::Url;

use crate::blob_store::hash_file;

/// Begins the message of a failure that may pass.
pub const UNAVAILABLE: &str = "the file is not available now";

const CERTIFICATE_FILES: [&str; 3] = ["PIP_CERT", "REQUESTS_CA_BUNDLE", "CARGO_HTTP_CAINFO"];

pub fn download(url: &str, expected: Digest, to: &Path) -> Result<()> {
    let request = env::var(SOURCE_TOKEN).into_iter().fold(get(url)?, RequestBuilder::bearer_auth);
    let actual = save(send(request)?, to)?;
    ensure!(actual == expected, "{url} has the sha256 {actual}, but the recipe says {expected}");
    Ok(())
}

pub fn get(url: &str) -> Result<RequestBuilder> {
    let url = path_tokens().restore(&Url::parse(url).context("the download's URL is malformed")?);
    let mut certificates = Vec::new();
    for file in CERTIFICATE_FILES.iter().filter_map(env::var_os).filter(|path| Path::new(path).is_file()) {
        certificates
            .extend(Certificate::from_pem_bundle(&fs::read(file)?).context("a file of certificates is malformed")?);
    }
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    let is_trusted =
        words("PIP_TRUSTED_HOST").iter().any(|trusted| trusted == host || *trusted == format!("{host}:{port}"));
    // The sandbox keeps the time limit.
    let client = Client::builder().timeout(None).user_agent("samebits").tls_certs_merge(certificates);
    let request = client.tls_danger_accept_invalid_certs(is_trusted).build()?.get(url.clone());

    let indexes = python_indexes().into_iter().filter_map(|index| Url::parse(&index).ok());
    let mut with_login = indexes.filter(|index| index.origin() == url.origin() && !index.username().is_empty());
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    Ok(match with_login.next().filter(|_| url.username().is_empty()) {
        Some(index) => request.basic_auth(decoded(index.username()), index.password().map(decoded)),
        None => request,
    })
}

pub fn path_tokens() -> PathTokens {
    PathTokens::of(|name| env::var(name).ok())
}

/// The main one first.
pub fn python_indexes() -> Vec<String> {
    let main = env::var("PIP_INDEX_URL").unwrap_or("https://pypi.org/simple/".into());
    [vec![main], words("PIP_EXTRA_INDEX_URL")].concat()
}

pub fn send(request: RequestBuilder) -> Result<Response> {
    request.send().and_then(Response::error_for_status).map_err(|error| {
        let message = match error.status() {
            _ if may_pass(&error) => UNAVAILABLE,
            Some(StatusCode::UNAUTHORIZED) => {
                "the download needs a login, which for a Python index comes only from pip's settings"
            }
            _ => "the download failed",
        };
        anyhow::Error::from(error).context(message)
    })
}

/// `None` if the server has nothing there.
pub fn send_if_there(request: RequestBuilder) -> Result<Option<Response>> {
    let is_absent = |error: &anyhow::Error| {
        let status = error.downcast_ref::<reqwest::Error>().and_then(reqwest::Error::status);
        matches!(status, Some(StatusCode::NOT_FOUND | StatusCode::GONE))
    };
    match send(request) {
        Err(error) if is_absent(&error) => Ok(None),
        sent => sent.map(Some),
    }
}

pub fn save(response: Response, to: &Path) -> Result<Digest> {
    let too_large = format!("{} is over the limit of {}", response.url(), limits::size(limits::BLOB_BYTES));
    ensure!(response.content_length().unwrap_or(0) <= limits::BLOB_BYTES, too_large);
    let size = io::copy(&mut response.take(limits::BLOB_BYTES + 1), &mut File::create(to)?)
        .context("the download broke off")
        .context(UNAVAILABLE)?;
    ensure!(size <= limits::BLOB_BYTES, too_large);
    hash_file(to)
}

fn words(variable: &str) -> Vec<String> {
    env::var(variable).unwrap_or_default().split_whitespace().map(String::from).collect()
}

fn may_pass(error: &reqwest::Error) -> bool {
    match error.status() {
        Some(status) => {
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        }
        None => error.is_request(),
    }
}
