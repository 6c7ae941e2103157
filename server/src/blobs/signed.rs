//! Signs URLs with which workers move large blobs to and from the bucket themselves.
//!
//! A worker hashes what it downloads. An upload's URL is signed with its SHA-256, so the bucket takes no other bytes there.

use std::time::Duration;

use anyhow::Context;
use axum::http::{HeaderName, Method, StatusCode};
use base64::prelude::*;
use object_store::ObjectStoreExt;
use object_store::path::Path;
use object_store::signer::{SignedUrlOptions, Signer};
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::limits;
use samebits_model::protocol::{SignedTransfer, UploadReceipt};

use super::{Blobs, incoming_path, new_path, path_start};
use crate::error::{Error, Result};

/// A transfer must begin within this.
const LIFE: Duration = Duration::from_mins(10);
const CHECKSUM: HeaderName = HeaderName::from_static("x-amz-checksum-sha256");

impl Blobs {
    pub fn has_bucket(&self) -> bool {
        self.signer.is_some()
    }

    /// `None` if the blob is better fetched from the server.
    pub async fn sign_download(&self, team: TeamId, digest: Digest) -> Result<Option<SignedTransfer>> {
        let stored = self.find(team, digest).await?;
        let is_worthwhile = !stored.is_damaged && stored.size as u64 > limits::SMALL_BLOB_BYTES;
        let Some(signer) = self.signer.as_ref().filter(|_| is_worthwhile) else { return Ok(None) };
        let url = signer.signed_url(Method::GET, &stored.path.into(), LIFE).await?;
        Ok(Some(SignedTransfer { url: url.into(), headers: Default::default(), receipt: None }))
    }

    /// `None` if the bucket cannot be trusted to verify it.
    pub async fn sign_upload(&self, team: TeamId, digest: Digest) -> Result<Option<SignedTransfer>> {
        let Some(signer) = self.signer.as_deref() else { return Ok(None) };
        if !*self.checks_uploads.get_or_try_init(|| self.try_uploads(signer)).await? {
            return Ok(None);
        }
        self.signed_put(signer, new_path(team, digest), digest).await.map(Some)
    }

    pub async fn take_receipt(&self, team: TeamId, sha256: Digest, receipt: &UploadReceipt) -> Result<Uploaded> {
        let unknown = || Error::invalid("object", "no upload of this blob lies there");
        // A path that was dropped may be emptied at any time.
        let is_ours = sqlx::query_scalar!(
            r#"select exists (select from orphan_objects where path = $1 and dropped_at > now())
                   or exists (select from blobs where team_id = $2 and sha256 = $3 and path = $1) as "is_ours!""#,
            receipt.object,
            team.0,
            sha256.to_string()
        );
        if !receipt.object.starts_with(&path_start(team, sha256)) || !is_ours.fetch_one(&self.pool).await? {
            return Err(unknown());
        }
        let path = Path::from(receipt.object.as_str());
        let size = match self.store.head(&path).await {
            Err(object_store::Error::NotFound { .. }) => return Err(unknown()),
            object => object?.size,
        };
        if size > limits::BLOB_BYTES {
            return Err(Error::too_large(limits::BLOB_BYTES));
        }
        self.record(team, &[(Uploaded { sha256, size }, path)]).await?;
        Ok(Uploaded { sha256, size })
    }

    async fn signed_put(&self, signer: &dyn Signer, path: Path, digest: Digest) -> Result<SignedTransfer> {
        self.reserve(std::slice::from_ref(&path)).await?;
        let checksum = BASE64_STANDARD.encode(digest.0);
        let options = SignedUrlOptions::new().with_signed_header(CHECKSUM, checksum.parse().context("not a header")?);
        Ok(SignedTransfer {
            url: signer.signed_url_opts(Method::PUT, &path, LIFE, &options).await?.into(),
            headers: [(CHECKSUM.to_string(), checksum)].into(),
            receipt: Some(UploadReceipt { object: path.into() }),
        })
    }

    /// Whether the bucket refuses wrong bytes and takes the right ones. Some stores ignore the checksum.
    async fn try_uploads(&self, signer: &dyn Signer) -> Result<bool> {
        let signed = self.signed_put(signer, incoming_path(), Digest::of("right")).await?;
        let put = |body: &'static str| {
            let request = reqwest::Client::new().put(&signed.url).timeout(Duration::from_secs(30)).body(body);
            signed.headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send()
        };
        let unusable =
            |error: reqwest::Error| anyhow::Error::from(error.without_url()).context("cannot use the bucket");
        let wrong = put("wrong").await.map_err(unusable)?.status();
        let right = put("right").await.map_err(unusable)?.status();
        let checks_sums = wrong == StatusCode::BAD_REQUEST && right.is_success();
        if !checks_sums {
            tracing::warn!(%wrong, %right, "the bucket does not check SHA-256 sums, so uploads go through the server");
        }
        Ok(checks_sums)
    }
}
