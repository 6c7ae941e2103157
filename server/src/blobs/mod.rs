//! A team's blobs, named by SHA-256. They stream in and out, and count only once their hash is verified.

pub mod audit;
mod batch;
mod pins;
pub mod removal;
pub mod retention;
mod signed;
pub mod store;

use std::ops::Range;
use std::slice;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::signer::Signer;
use object_store::{ObjectStore, ObjectStoreExt};
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::limits;
use sha2::{Digest as _, Sha256};
use sqlx::PgPool;
use tokio::io::AsyncWriteExt;
use tokio::sync::OnceCell;
use uuid::Uuid;

pub use self::pins::{lacking, pin};
use self::store::{Opened, Storage};
use crate::error::{Error, Result};
use crate::extract::refuse_if_longer;

pub struct Blobs {
    store: Arc<dyn ObjectStore>,
    signer: Option<Arc<dyn Signer>>,
    /// Whether the bucket refuses an upload that does not match its signed checksum.
    checks_uploads: OnceCell<bool>,
    pool: PgPool,
}

struct Stored {
    path: String,
    size: i64,
    is_damaged: bool,
}

impl Blobs {
    pub fn open(storage: &Storage, pool: PgPool) -> anyhow::Result<Self> {
        let Opened { store, signer } = storage.open()?;
        Ok(Self { store, signer, checks_uploads: OnceCell::new(), pool })
    }

    /// Leaves an object by which the store can be told from any other.
    pub async fn mark_as_ours(&self, installation: Uuid) -> Result<()> {
        Ok(self.store.put(&marker(installation), "samebits\n".into()).await.map(drop)?)
    }

    pub async fn is_marked(&self, installation: Uuid) -> Result<bool> {
        match self.store.head(&marker(installation)).await {
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            found => Ok(found.map(|_| true)?),
        }
    }

    pub async fn receive(
        &self,
        team: TeamId,
        expected: Option<Digest>,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<Uploaded> {
        refuse_if_longer(headers, limits::BLOB_BYTES)?;
        let mut path = expected.map_or_else(incoming_path, |digest| new_path(team, digest));
        self.reserve(slice::from_ref(&path)).await?;
        let mut writer = BufWriter::new(self.store.clone(), path.clone()).with_max_concurrency(2);
        let uploaded = match copy_verified(body, &mut writer, expected).await {
            Ok(uploaded) => uploaded,
            Err(error) => return writer.abort().await.map_err(Error::from).and(Err(error)),
        };
        writer.shutdown().await?;
        if expected.is_none() {
            let named = new_path(team, uploaded.sha256);
            self.reserve(slice::from_ref(&named)).await?;
            self.store.rename(&std::mem::replace(&mut path, named), &path).await?;
        }
        self.record(team, &[(uploaded.clone(), path)]).await?;
        Ok(uploaded)
    }

    /// Clean-up empties these paths after a day, unless a blob has come to refer to them.
    async fn reserve(&self, paths: &[Path]) -> Result<()> {
        let reserved = sqlx::query!(
            "insert into orphan_objects (path, dropped_at) select unnest($1::text[]), now() + interval '1 day'",
            &paths.iter().map(Path::to_string).collect::<Vec<_>>()
        );
        Ok(reserved.execute(&self.pool).await.map(drop)?)
    }

    /// Makes verified objects the team's blobs. Their hashes must be distinct.
    async fn record(&self, team: TeamId, objects: &[(Uploaded, Path)]) -> Result<()> {
        // In order, so that two batches which share blobs cannot deadlock.
        let recorded = sqlx::query!(
            "insert into blobs (team_id, sha256, size, path)
             select $1, * from unnest($2::text[], $3::bigint[], $4::text[]) order by 2
             on conflict (team_id, sha256) do update set path = excluded.path, is_damaged = false, used_at = now()
             where blobs.path <> excluded.path",
            team.0,
            &objects.iter().map(|(blob, _)| blob.sha256.to_string()).collect::<Vec<_>>(),
            &objects.iter().map(|(blob, _)| blob.size as i64).collect::<Vec<_>>(),
            &objects.iter().map(|(_, path)| path.to_string()).collect::<Vec<_>>()
        );
        Ok(recorded.execute(&self.pool).await.map(drop)?)
    }

    pub async fn size(&self, team: TeamId, digest: Digest) -> Result<u64> {
        Ok(self.find(team, digest).await?.size as u64)
    }

    /// Always as an attachment, because a browser must never show a build's bytes as our page.
    pub async fn download(&self, team: TeamId, digest: Digest) -> Result<Response> {
        let Stored { path, size, is_damaged } = self.find(team, digest).await?;
        if is_damaged {
            return Err(damaged(digest));
        }
        let object = match self.store.get(&path.as_str().into()).await {
            Ok(object) if object.meta.size == size as u64 => Some(object),
            Ok(_) => None,
            // A store that is starting, or is not mounted, may deny having anything at all.
            Err(object_store::Error::NotFound { .. }) if self.is_in_place().await? => None,
            Err(error) => return Err(error.into()),
        };
        let Some(object) = object else {
            return mark(&self.pool, team, digest, &path, true).await.and(Err(damaged(digest)));
        };
        // The last chunk goes out only if the whole matches, so nobody is left with wrong bytes that look complete.
        let reading = (object.into_stream(), Sha256::new(), size as u64, self.pool.clone(), path);
        let chunks = stream::try_unfold(reading, move |(mut chunks, mut hasher, left, pool, path)| async move {
            let Some(chunk) = chunks.try_next().await? else { return Ok(None) };
            hasher.update(&chunk);
            let left = left.saturating_sub(chunk.len() as u64);
            if left == 0 && Digest::from(hasher.clone()) != digest {
                return mark(&pool, team, digest, &path, true).await.and(Err(damaged(digest)));
            }
            Ok(Some((chunk, (chunks, hasher, left, pool, path))))
        });
        let headers = [
            (CONTENT_TYPE, "application/octet-stream"),
            (CONTENT_DISPOSITION, "attachment"),
            (CONTENT_LENGTH, &size.to_string()),
        ];
        Ok((headers, Body::from_stream(chunks)).into_response())
    }

    pub async fn read(&self, team: TeamId, digest: Digest, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        Ok(self.store.get_range(&self.find(team, digest).await?.path.into(), range).await?)
    }

    async fn find(&self, team: TeamId, digest: Digest) -> Result<Stored> {
        let stored = sqlx::query_as!(
            Stored,
            "select path, size, is_damaged from blobs where team_id = $1 and sha256 = $2",
            team.0,
            digest.to_string()
        );
        stored.fetch_optional(&self.pool).await?.ok_or_else(|| Error::not_found("blob, or it is no longer kept"))
    }

    pub async fn is_in_place(&self) -> Result<bool> {
        self.is_marked(sqlx::query_scalar!("select id from installation").fetch_one(&self.pool).await?).await
    }
}

/// Only the copy at `path`, since a new upload may have replaced it meanwhile.
async fn mark(pool: &PgPool, team: TeamId, digest: Digest, path: &str, is_damaged: bool) -> Result<()> {
    if is_damaged {
        tracing::error!(path, "a blob is missing or does not match its hash");
    }
    sqlx::query!(
        "update blobs set is_damaged = $4 where team_id = $1 and sha256 = $2 and path = $3",
        team.0,
        digest.to_string(),
        path,
        is_damaged
    )
    .execute(pool)
    .await?;
    Ok(())
}

fn damaged(digest: Digest) -> Error {
    let detail = format!("the stored blob {digest} is missing or does not match its hash; the next upload replaces it");
    Error::new(StatusCode::GONE, detail)
}

/// Each upload has its own.
fn new_path(team: TeamId, digest: Digest) -> Path {
    format!("{}{}", path_start(team, digest), Uuid::new_v4().simple()).into()
}

fn path_start(team: TeamId, digest: Digest) -> String {
    let name = digest.to_string();
    format!("{team}/{}/{name}.", &name[..2])
}

/// For bytes whose hash is not known yet.
fn incoming_path() -> Path {
    format!("incoming/{}", Uuid::new_v4()).into()
}

fn marker(installation: Uuid) -> Path {
    format!("installation-{installation}").into()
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
