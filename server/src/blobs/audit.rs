//! Reads every blob, to see that a store, or a restored copy of one, holds what the database says.

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use samebits_model::digest::Digest;
use sha2::{Digest as _, Sha256};
use uuid::Uuid;

use super::Blobs;
use crate::error::Result;

#[derive(Default)]
pub struct Audit {
    pub sound: u64,
    /// The paths of those that are missing, or do not match their hash.
    pub damaged: Vec<String>,
}

impl Blobs {
    /// Notes what it finds, so that a damaged blob is asked for again, and one that was put back is used again.
    pub async fn audit(&self) -> Result<Audit> {
        let (mut audit, mut after) = (Audit::default(), (Uuid::nil(), String::new()));
        loop {
            let page = sqlx::query!(
                "select team_id, sha256, path, is_damaged from blobs where (team_id, sha256) > ($1, $2) order by team_id, sha256 limit 1000",
                after.0,
                after.1
            );
            let page = page.fetch_all(&self.pool).await?;
            let Some(last) = page.last() else { return Ok(audit) };
            after = (last.team_id, last.sha256.clone());
            let mut read = stream::iter(page).map(async |blob| (self.hash(&blob.path).await, blob)).buffered(8);
            while let Some((found, blob)) = read.next().await {
                let is_damaged = found? != Some(blob.sha256.parse()?);
                if is_damaged != blob.is_damaged {
                    super::mark(&self.pool, blob.team_id.into(), blob.sha256.parse()?, &blob.path, is_damaged).await?;
                }
                if is_damaged { audit.damaged.push(blob.path) } else { audit.sound += 1 }
            }
        }
    }

    async fn hash(&self, path: &str) -> Result<Option<Digest>> {
        let object = match self.store.get(&path.into()).await {
            Err(object_store::Error::NotFound { .. }) => return Ok(None),
            object => object?,
        };
        let hashed = object.into_stream().try_fold(Sha256::new(), async |hasher, chunk| Ok(hasher.chain_update(chunk)));
        Ok(Some(hashed.await?.into()))
    }
}
