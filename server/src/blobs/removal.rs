//! Drops the blobs that deleted checks used, once nothing else does.

use sqlx::PgPool;

use crate::error::Result;

const BATCH: i64 = 1000;

/// A blob that is locked at this moment waits for the next call.
pub async fn drop_released(pool: &PgPool) -> Result<()> {
    loop {
        let mut transaction = pool.begin().await?;
        // Locking comes first, so that the second statement sees every pin that was being made.
        let released = sqlx::query!(
            "delete from released_blobs where (team_id, sha256) in (
                 select team_id, sha256 from released_blobs released
                 where exists (select from blobs where team_id = released.team_id and sha256 = released.sha256 for update skip locked)
                    or not exists (select from blobs where team_id = released.team_id and sha256 = released.sha256)
                 limit $1 for update skip locked
             ) returning team_id, sha256",
            BATCH
        );
        let released = released.fetch_all(&mut *transaction).await?;
        let (teams, digests): (Vec<_>, Vec<_>) = released.into_iter().map(|row| (row.team_id, row.sha256)).unzip();
        sqlx::query!(
            "with unused as (
                 select * from unnest($1::uuid[], $2::text[]) released (team_id, sha256)
                 where not exists (select from pins where team_id = released.team_id and sha256 = released.sha256)
                   and not exists (select from blob_uses where team_id = released.team_id and sha256 = released.sha256)
                 except select team_id, sha256 from stored_recipe_uploads where team_id = any($1)
             ), outlined as (
                 delete from outlines where (team_id, artifact_sha256) in (select * from unused)
             )
             delete from blobs where (team_id, sha256) in (select * from unused)",
            &teams,
            &digests
        )
        .execute(&mut *transaction)
        .await?;
        transaction.commit().await?;
        if teams.len() < BATCH as usize {
            return Ok(());
        }
    }
}
