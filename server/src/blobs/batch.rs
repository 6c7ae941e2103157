//! Takes many small blobs in one request, with a few statements for them all.

use std::collections::BTreeMap;

use anyhow::Context;
use axum::body::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use samebits_model::api::Uploaded;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::limits::BATCH_BLOBS;

use super::{Blobs, new_path};
use crate::error::{Error, Result};

const WRITES_AT_ONCE: usize = 32;

impl Blobs {
    pub async fn receive_batch(&self, team: TeamId, body: Bytes) -> Result<Vec<Uploaded>> {
        let blobs = tokio::task::spawn_blocking(|| split(body)).await.context("cannot hash a batch")??;
        let paths: Vec<_> = blobs.keys().map(|digest| new_path(team, *digest)).collect();
        self.reserve(&paths).await?;
        let writes: Vec<_> = blobs
            .into_iter()
            .zip(paths)
            .map(async |((sha256, bytes), path)| {
                let size = bytes.len() as u64;
                self.store.put(&path, bytes.into()).await.map(|_| (Uploaded { sha256, size }, path))
            })
            .collect();
        let objects: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).try_collect().await?;
        self.record(team, &objects).await?;
        Ok(objects.into_iter().map(|(uploaded, _)| uploaded).collect())
    }
}

fn split(mut body: Bytes) -> Result<BTreeMap<Digest, Bytes>> {
    let mut blobs = BTreeMap::new();
    for _ in 0..BATCH_BLOBS {
        let Some((length, rest)) = body.split_first_chunk() else { break };
        let length = u32::from_be_bytes(*length) as usize;
        let Some(bytes) = rest.get(..length) else { break };
        blobs.insert(Digest::of(bytes), body.slice_ref(bytes));
        body = body.slice_ref(&rest[length..]);
    }
    if !body.is_empty() {
        return Err(Error::invalid("body", format!("must be up to {BATCH_BLOBS} whole blobs, each after its length")));
    }
    Ok(blobs)
}
