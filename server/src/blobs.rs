//! A team's blobs, named by SHA-256. They stream in and out, and count only once their hash is verified.

use std::ops::Range;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::Context;
use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::StreamExt;
use object_store::buffered::BufWriter;
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::limits;
use sha2::{Digest as _, Sha256};
use sqlx::{PgExecutor, PgPool};
use tokio::io::AsyncWriteExt;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::extract::refuse_if_longer;

pub struct Blobs {
    store: Arc<dyn ObjectStore>,
    pool: PgPool,
}

impl Blobs {
    pub fn in_folder(folder: &std::path::Path, pool: PgPool) -> anyhow::Result<Self> {
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder);
        made.with_context(|| format!("cannot make {}", folder.display()))?;
        Ok(Self { store: Arc::new(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true)), pool })
    }

    pub async fn receive(
        &self,
        team: TeamId,
        expected: Option<Digest>,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Uploaded> {
        refuse_if_longer(headers, limits::BLOB_BYTES)?;
        let draft = Path::from(format!("incoming/{}", Uuid::new_v4()));
        let mut writer = BufWriter::new(self.store.clone(), draft.clone()).with_max_concurrency(2);
        let uploaded = match copy_verified(body, &mut writer, expected).await {
            Ok(uploaded) => uploaded,
            Err(error) => return writer.abort().await.map_err(Error::from).and(Err(error)),
        };
        writer.shutdown().await?;
        self.store.rename(&draft, &path(team, uploaded.sha256)).await?;
        sqlx::query!(
            "insert into blobs (team_id, sha256, size) values ($1, $2, $3) on conflict do nothing",
            team.0,
            uploaded.sha256.to_string(),
            uploaded.size as i64
        )
        .execute(&self.pool)
        .await?;
        Ok(uploaded)
    }

    pub async fn size(&self, team: TeamId, digest: Digest) -> Result<u64> {
        let size = sqlx::query_scalar!(
            "select size from blobs where team_id = $1 and sha256 = $2",
            team.0,
            digest.to_string()
        );
        Ok(size.fetch_optional(&self.pool).await?.ok_or_else(|| Error::not_found("blob"))? as u64)
    }

    /// Always as an attachment, because a browser must never show a build's bytes as our page.
    pub async fn download(&self, team: TeamId, digest: Digest) -> Result<Response> {
        let size = self.size(team, digest).await?;
        let stream = self.store.get(&path(team, digest)).await?.into_stream();
        let headers = [
            (CONTENT_TYPE, "application/octet-stream"),
            (CONTENT_DISPOSITION, "attachment"),
            (CONTENT_LENGTH, &size.to_string()),
        ];
        Ok((headers, Body::from_stream(stream)).into_response())
    }

    pub async fn read(&self, team: TeamId, digest: Digest, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() { Ok(Bytes::new()) } else { Ok(self.store.get_range(&path(team, digest), range).await?) }
    }
}

/// Those of the digests for which the team has no blob.
pub async fn lacking(executor: impl PgExecutor<'_>, team: TeamId, digests: &[Digest]) -> Result<Vec<Digest>> {
    let lacking = sqlx::query_scalar!(
        r#"select wanted as "wanted!" from unnest($2::text[]) wanted
           where not exists (select from blobs where team_id = $1 and sha256 = wanted)"#,
        team.0,
        &as_text(digests)
    );
    from_text(lacking.fetch_all(executor).await?)
}

pub fn as_text(digests: &[Digest]) -> Vec<String> {
    digests.iter().map(Digest::to_string).collect()
}

pub fn from_text(digests: Vec<String>) -> Result<Vec<Digest>> {
    digests.iter().map(|digest| Ok(digest.parse()?)).collect()
}

async fn copy_verified(body: Body, writer: &mut BufWriter, expected: Option<Digest>) -> Result<Uploaded> {
    let (mut chunks, mut hasher, mut size) = (body.into_data_stream(), Sha256::new(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| Error::new(StatusCode::BAD_REQUEST, "the upload broke off"))?;
        size += chunk.len() as u64;
        if size > limits::BLOB_BYTES {
            return Err(Error::too_large(limits::BLOB_BYTES));
        }
        hasher.update(&chunk);
        writer.write_all(&chunk).await?;
    }
    let sha256 = Digest::from(hasher);
    match expected {
        Some(expected) if expected != sha256 => {
            Err(Error::invalid("sha256", format!("the body's hash is {sha256}, not {expected}")))
        }
        _ => Ok(Uploaded { sha256, size }),
    }
}

fn path(team: TeamId, digest: Digest) -> Path {
    let name = digest.to_string();
    Path::from(format!("{team}/{}/{name}", &name[..2]))
}
