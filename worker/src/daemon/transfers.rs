//! Moves a task's blobs: small ones many at a time, and large ones straight to and from the bucket where that works.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use reqwest::blocking::{RequestBuilder, Response};
use reqwest::{Method, StatusCode};
use samebits_executor::{BlobStore, hash_file};
use samebits_model::digest::Digest;
use samebits_model::limits::{BATCH_BLOBS, BATCH_BYTES, SMALL_BLOB_BYTES};
use samebits_model::protocol::{Lacking, SignedTransfer};

use super::SHORT_CALL;
use super::lease::{LeaseClient, TransferError};
use crate::client::{Call, CallError, TRANSFER_TIMEOUT};

/// After a transfer to or from the bucket fails, blobs go through the server for this long.
const AVOIDANCE: Duration = Duration::from_mins(10);

pub struct Bucket {
    /// It sends no token of ours.
    http: reqwest::blocking::Client,
    avoided_since: Mutex<Option<Instant>>,
}

impl Bucket {
    pub fn new() -> Result<Self> {
        let http = reqwest::blocking::Client::builder().connect_timeout(SHORT_CALL).timeout(TRANSFER_TIMEOUT);
        Ok(Self { http: http.build()?, avoided_since: Mutex::default() })
    }

    fn is_avoided(&self) -> bool {
        self.avoided_since.lock().unwrap_or_else(PoisonError::into_inner).is_some_and(|time| time.elapsed() < AVOIDANCE)
    }

    /// Whether the transfer worked.
    fn attempt(&self, transfer: impl FnOnce() -> Result<()>) -> bool {
        let Err(error) = transfer() else { return true };
        tracing::warn!("cannot use the bucket, so blobs go through the server for a while: {error:#}");
        *self.avoided_since.lock().unwrap_or_else(PoisonError::into_inner) = Some(Instant::now());
        false
    }

    fn send(&self, signed: &SignedTransfer, upload: Option<File>) -> Result<Response> {
        let request = match upload {
            Some(file) => self.http.put(&signed.url).body(file),
            None => self.http.get(&signed.url),
        };
        let sent = signed.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send();
        // The URL is a credential.
        Ok(sent.and_then(Response::error_for_status).map_err(reqwest::Error::without_url)?)
    }
}

impl LeaseClient<'_> {
    /// `None` if this blob is to go through the server.
    fn signed(&self, digest: Digest, kind: &str) -> Result<Option<SignedTransfer>> {
        if self.state.bucket.is_avoided() {
            return Ok(None);
        }
        self.retry(|| {
            let response = self.request(Method::POST, &format!("blobs/{digest}/{kind}")).call()?;
            let is_offered = response.status() != StatusCode::NO_CONTENT;
            Ok(is_offered.then(|| response.json()).transpose().map_err(CallError::from)?)
        })
    }

    fn download(&self, digest: Digest, to: &Path) -> Result<()> {
        let bucket = &self.state.bucket;
        let verify = || {
            ensure!(hash_file(to)? == digest, "the blob {digest} does not match its hash");
            Ok(())
        };
        let signed = if self.lease.has_bucket { self.signed(digest, "download-url")? } else { None };
        let from_bucket = |signed| {
            bucket.attempt(|| save(bucket.send(&signed, None)?, to).map_err(Into::into).and_then(|()| verify()))
        };
        if signed.is_some_and(from_bucket) {
            return Ok(());
        }
        self.retry(|| save(self.blob(Method::GET, digest).call()?, to))?;
        verify()
    }

    fn upload_to_bucket(&self, digest: Digest, file: &Path) -> Result<bool> {
        let is_worthwhile = self.lease.has_bucket && file.metadata()?.len() > SMALL_BLOB_BYTES;
        let signed = if is_worthwhile { self.signed(digest, "upload-url")? } else { None };
        let (Some(signed), bucket) = (signed, &self.state.bucket) else { return Ok(false) };
        if !bucket.attempt(|| bucket.send(&signed, Some(File::open(file)?)).map(drop)) {
            return Ok(false);
        }
        let receipt = || self.request(Method::POST, &format!("blobs/{digest}/receipt")).json(&signed.receipt);
        self.retry(|| Ok(receipt().call().map(|_| true)?))
    }

    fn send_batch(&self, batch: &[u8]) -> Result<()> {
        self.retry(|| {
            Ok(self.request(Method::POST, "blobs").body(batch.to_vec()).timeout(TRANSFER_TIMEOUT).call().map(drop)?)
        })
    }

    fn blob(&self, method: Method, digest: Digest) -> RequestBuilder {
        self.request(method, &format!("blobs/{digest}")).timeout(TRANSFER_TIMEOUT)
    }
}

impl BlobStore for LeaseClient<'_> {
    fn fetch(&self, digest: Digest, to: &Path) -> Result<()> {
        let is_source = self.lease.work.build_script().is_some_and(|script| script.snapshot == digest);
        let cache = &self.state.config.cache;
        if is_source && cache.copy_out(digest, to) {
            return Ok(());
        }
        self.download(digest, to)?;
        if is_source && let Err(error) = cache.copy_in(digest, to) {
            tracing::warn!(%error, "cannot cache a source");
        }
        Ok(())
    }

    fn lacking(&self, digests: &[Digest]) -> Result<Lacking> {
        // All that the task wrote is still on the disk now.
        self.watch_disk();
        self.retry(|| Ok(self.request(Method::POST, "lacking").json(digests).call_for()?))
    }

    fn store(&self, digest: Digest, file: &Path) -> Result<()> {
        if self.upload_to_bucket(digest, file)? {
            return Ok(());
        }
        self.retry(|| Ok(self.blob(Method::PUT, digest).body(File::open(file)?).call().map(drop)?))
    }

    fn store_all(&self, files: &[(Digest, &Path)]) -> Result<()> {
        for files in files.chunks(BATCH_BLOBS) {
            let mut batch = Vec::new();
            for (digest, file) in files {
                if file.metadata()?.len() > SMALL_BLOB_BYTES {
                    self.store(*digest, file)?;
                    continue;
                }
                let bytes = fs::read(file)?;
                let framed = [&(bytes.len() as u32).to_be_bytes(), &bytes[..]].concat();
                if batch.len() + framed.len() > BATCH_BYTES as usize {
                    self.send_batch(&std::mem::take(&mut batch))?;
                }
                batch.extend(framed);
            }
            if !batch.is_empty() {
                self.send_batch(&batch)?;
            }
        }
        Ok(())
    }
}

/// A download that breaks off is the server's trouble, and a write that fails is ours.
fn save(mut response: Response, to: &Path) -> Result<(), TransferError> {
    let (mut file, mut chunk) = (File::create(to)?, vec![0; 1 << 16]);
    loop {
        match response.read(&mut chunk).map_err(CallError::BrokenOff)? {
            0 => return Ok(()),
            length => file.write_all(&chunk[..length])?,
        }
    }
}
