//! Section hashes, stored once for each distinct artifact.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use anyhow::Context;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::protocol::Outline;
use samebits_model::report::{Matrix, Run};
use samebits_model::section::{Place, Section};
use sqlx::types::Json;
use sqlx::{PgConnection, PgExecutor, PgPool};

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

/// Each outline is a transaction of its own, so two runs that share artifacts cannot deadlock.
pub async fn store(pool: &PgPool, team: TeamId, analysis: i32, outlines: &[Outline]) -> Result<()> {
    for outline in outlines {
        sqlx::query!(
            "with outline as (
                 insert into outlines (team_id, artifact_sha256, analysis) values ($1, $2, $3) on conflict do nothing returning id
             )
             insert into sections (outline_id, location, size, sha256, ordinal)
             select * from outline, rows from (jsonb_to_recordset($4) as (location jsonb, size bigint, sha256 text)) with ordinality",
            team.0,
            outline.artifact.to_string(),
            analysis,
            Json(&outline.sections) as _
        )
        .execute(pool)
        .await?;
    }
    Ok(())
}

pub async fn matrix(connection: &mut PgConnection, team: TeamId, runs: &[Run], rows: Range<usize>) -> Result<Matrix> {
    let artifacts: BTreeSet<_> = runs.iter().flat_map(|run| &run.artifacts).map(|artifact| artifact.sha256).collect();
    // Versions of the analysis may split a file differently, so only one is used: the one that covers the most.
    let sections = sqlx::query!(
        r#"with known as (select id, artifact_sha256, analysis from outlines where team_id = $1 and artifact_sha256 = any($2))
           select artifact_sha256 as "artifact!", location as "location: Json<Vec<Place>>", size, sha256
           from known join sections on outline_id = known.id
           where analysis = (select analysis from known group by analysis order by count(*) desc, analysis desc limit 1)
           order by outline_id, ordinal"#,
        team.0,
        &as_text(&Vec::from_iter(artifacts))
    );
    let mut outlines: HashMap<Digest, Vec<Section>> = HashMap::new();
    for row in sections.fetch_all(connection).await? {
        let section = Section { location: row.location.0, size: row.size as u64, sha256: row.sha256.parse()? };
        outlines.entry(row.artifact.parse()?).or_default().push(section);
    }
    let runs = runs.to_vec();
    Ok(tokio::task::spawn_blocking(move || samebits_planner::matrix(&runs, &outlines, rows))
        .await
        .context("the matrix broke down")?)
}
