//! Drops the blobs that are too old or too many, and the checks that are too old.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;
use uuid::Uuid;

use super::removal;
use crate::app::App;
use crate::deletion;
use crate::error::Result;

const BATCH: usize = 1000;

pub struct Retention {
    /// How long a blob is kept after its last use.
    pub age: Duration,
    /// Past this, a team's least recently used blobs go.
    pub bytes_per_team: Option<u64>,
    /// How long a check is kept after it ends. `None` for ever.
    pub check_age: Option<Duration>,
    pub interval: Duration,
    /// How long a dropped blob's bytes stay in the store, for downloads and backups that are under way.
    pub removal_delay: Duration,
}

/// Does nothing if another server has just cleaned up.
pub async fn clean_up(app: &App) -> Result<()> {
    let retention = &app.config.retention;
    let turn = sqlx::query!(
        "update installation set cleaned_at = now() where cleaned_at < now() - make_interval(secs => $1)",
        retention.interval.as_secs_f64()
    );
    if turn.execute(&app.pool).await?.rows_affected() == 0 {
        return Ok(());
    }
    sqlx::query!(
        "with released as (
             delete from pins where check_id in (
                 select id from checks where id in (select check_id from pins) and ended_at is not null for key share skip locked
             ) returning *
         ), remembered as (
             insert into blob_uses select check_id, team_id, sha256 from released on conflict do nothing
         ), streamed as (
             delete from log_chunks using tasks join checks on checks.id = check_id
             where tasks.id = task_id and checks.ended_at < now() - make_interval(secs => $1)
         )
         update blobs set used_at = now() where (team_id, sha256) in (
             select team_id, sha256 from blobs where (team_id, sha256) in (select team_id, sha256 from released)
             order by team_id, sha256 for no key update
         )",
        retention.age.as_secs_f64()
    )
    .execute(&app.pool)
    .await?;
    if let Some(age) = retention.check_age {
        deletion::checks_older_than(app, age).await?;
    }
    removal::drop_released(&app.pool).await?;
    drop_surplus(app, retention).await?;
    remove_orphans(app, retention).await
}

async fn drop_surplus(app: &App, retention: &Retention) -> Result<()> {
    // An upload has an hour in which a check may come to name it.
    let surplus = sqlx::query!(
        r#"with needed as (
               select team_id, jsonb_path_query(recipe, '$.*.upload') #>> '{}' as sha256 from checks where ended_at is null
               union select team_id, sha256 from stored_recipe_uploads union select team_id, sha256 from pins
           ), ranked as (
               select team_id, sha256, used_at, needed.sha256 is not null as is_needed,
                      sum(size) over (partition by team_id order by needed.sha256 is null, used_at desc, sha256) as bytes_so_far
               from blobs left join needed using (team_id, sha256)
           )
           select team_id as "team!", sha256 as "sha256!" from ranked
           where not is_needed and used_at < now() - interval '1 hour'
             and (used_at < now() - make_interval(secs => $1) or bytes_so_far > $2::bigint)"#,
        retention.age.as_secs_f64(),
        retention.bytes_per_team.map(|bytes| bytes.min(i64::MAX as u64) as i64)
    );
    for batch in surplus.fetch_all(&app.pool).await?.chunks(BATCH) {
        let (teams, digests): (Vec<Uuid>, Vec<String>) = batch.iter().map(|row| (row.team, row.sha256.clone())).unzip();
        let dropped = sqlx::query!(
            "delete from blobs where (team_id, sha256) in (
                 select team_id, sha256 from blobs join unnest($1::uuid[], $2::text[]) surplus (team_id, sha256) using (team_id, sha256)
                 where used_at < now() - interval '1 hour'
                   and not exists (select from pins where pins.team_id = blobs.team_id and pins.sha256 = blobs.sha256)
                 for update of blobs skip locked
             )",
            &teams,
            &digests
        );
        let count = dropped.execute(&app.pool).await?.rows_affected();
        app.metrics.blobs_dropped.inc_by(count);
        tracing::info!(count, "dropped blobs");
    }
    Ok(())
}

async fn remove_orphans(app: &App, retention: &Retention) -> Result<()> {
    loop {
        let due = sqlx::query_scalar!(
            "select path from orphan_objects where dropped_at < now() - make_interval(secs => $1) limit $2",
            retention.removal_delay.as_secs_f64(),
            BATCH as i64
        );
        let due = due.fetch_all(&app.pool).await?;
        let remove = async |path: String| match app.blobs.store.delete(&path.into()).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            removed => removed,
        };
        stream::iter(due.clone()).map(Ok).try_for_each_concurrent(8, remove).await?;
        sqlx::query!("delete from orphan_objects where path = any($1)", &due).execute(&app.pool).await?;
        if due.len() < BATCH {
            return Ok(());
        }
    }
}
