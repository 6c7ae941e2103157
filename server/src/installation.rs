//! Keeps a server from joining others, or a restored database, with a secret key or a blob store that is not theirs.

use anyhow::{Context, Result, ensure};
use sqlx::PgPool;

use crate::blobs::Blobs;
use crate::vault::Vault;

pub async fn join(pool: &PgPool, vault: &Vault, blobs: &Blobs) -> Result<()> {
    let row = sqlx::query!(
        r#"update installation set key_proof = coalesce(key_proof, $1) returning id, key_proof as "key_proof!", has_marked_store"#,
        vault.seal("installation", "")?
    );
    let row = row.fetch_one(pool).await?;
    ensure!(
        vault.open("installation", &row.key_proof).is_ok(),
        "this database was set up with another secret key; give every server the same --secret-key-file"
    );
    let unreachable = "cannot reach the blob store";
    if !row.has_marked_store {
        blobs.mark_as_ours(row.id).await.context(unreachable)?;
        sqlx::query!("update installation set has_marked_store = true").execute(pool).await?;
    }
    ensure!(
        blobs.is_marked(row.id).await.context(unreachable)?,
        "this database keeps its blobs in another store; give every server the same --bucket, or copy the blobs here"
    );
    Ok(())
}
