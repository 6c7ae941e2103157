//! Downloads a file, and checks its hash.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use reqwest::StatusCode;
use reqwest::blocking::RequestBuilder;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::project::SOURCE_TOKEN;

use crate::blob_store::hash_file;

/// Begins the message of a failure that may pass.
pub const UNAVAILABLE: &str = "the file is not available now";

pub fn download(url: &str, expected: Digest, to: &Path) -> Result<()> {
    // The sandbox keeps the time limit.
    let client = reqwest::blocking::Client::builder().timeout(None).user_agent("samebits").build()?;
    let request = std::env::var(SOURCE_TOKEN).into_iter().fold(client.get(url), RequestBuilder::bearer_auth);
    let response = request.send().and_then(|response| response.error_for_status()).map_err(|error| {
        let message = if may_pass(&error) { UNAVAILABLE } else { "the download failed" };
        anyhow::Error::from(error).context(message)
    })?;
    let too_large = || format!("{url} is over the limit of {}", limits::size(limits::BLOB_BYTES));
    ensure!(response.content_length().unwrap_or(0) <= limits::BLOB_BYTES, too_large());
    let size = io::copy(&mut response.take(limits::BLOB_BYTES + 1), &mut File::create(to)?)
        .context("the download broke off")
        .context(UNAVAILABLE)?;
    ensure!(size <= limits::BLOB_BYTES, too_large());
    let actual = hash_file(to)?;
    ensure!(actual == expected, "{url} has the sha256 {actual}, but the recipe says {expected}");
    Ok(())
}

fn may_pass(error: &reqwest::Error) -> bool {
    match error.status() {
        Some(status) => {
            status.is_server_error() || matches!(status, StatusCode::REQUEST_TIMEOUT | StatusCode::TOO_MANY_REQUESTS)
        }
        None => error.is_request(),
    }
}
