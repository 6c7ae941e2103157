//! Section hashes, stored once for each distinct artifact.

use anyhow::Context;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::protocol::Outline;
use sqlx::PgExecutor;

use crate::blobs::{as_text, from_text};
use crate::error::Result;

pub async fn lacking(
    executor: impl PgExecutor<'_>,
    team: TeamId,
    analysis: i32,
    artifacts: &[Digest],
) -> Result<Vec<Digest>> {
    let lacking = sqlx::query_scalar!(
        r#"select wanted as "wanted!" from unnest((select $3::text[])) wanted
           where not exists (select from outlines where team_id = $1 and analysis = $2 and artifact_sha256 = wanted)"#,
        team.0,
        analysis,
        &as_text(artifacts)
    );
    from_text(lacking.fetch_all(executor).await?)
}

/// They go in in order, so two runs that share artifacts cannot deadlock.
pub async fn store(executor: impl PgExecutor<'_>, team: TeamId, analysis: i32, outlines: Vec<Outline>) -> Result<()> {
    if outlines.is_empty() {
        return Ok(());
    }
    let json = tokio::task::spawn_blocking(move || serde_json::to_string(&outlines))
        .await
        .context("cannot write outlines")??;
    sqlx::query!(
        "with given as (
             select distinct on (artifact) * from json_to_recordset($3::text::json) as (artifact text, sections json) order by artifact
         ), added as (
             insert into outlines (team_id, artifact_sha256, analysis) select $1, artifact, $2 from given
             on conflict do nothing returning id, artifact_sha256 as artifact
         )
         insert into sections (outline_id, location, size, sha256, ordinal)
         select id, section.* from added join given using (artifact),
             rows from (json_to_recordset(sections) as (location jsonb, size bigint, sha256 text)) with ordinality section",
        team.0,
        analysis,
        json
    )
    .execute(executor)
    .await?;
    Ok(())
}
