//! Loads the matrix of sections against runs, in bounded memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

use anyhow::Context;
use futures_util::TryStreamExt;
use samebits_model::digest::Digest;
use samebits_model::ids::TeamId;
use samebits_model::limits;
use samebits_model::report::{Matrix, Run};
use samebits_model::section::{Place, Section};
use samebits_model::task::Purpose;
use sqlx::PgExecutor;
use sqlx::types::Json;
use tokio::sync::{Mutex, MutexGuard};

use crate::app::App;
use crate::blobs::as_text;
use crate::error::Result;

/// One large matrix of each kind is in memory at once. An ending check holds a connection as it waits, so it must not wait
/// for a reader, who may need one.
#[derive(Default)]
pub struct MatrixTurns {
    reading: Mutex<()>,
    pub ending: Mutex<()>,
}

/// The outlines that a matrix will read. An artifact that has none among them is one row.
pub struct Selection {
    runs: Vec<Run>,
    artifacts: HashMap<i64, Digest>,
    hashes: usize,
}

pub async fn load(app: &App, team: TeamId, runs: &[Run], rows: Range<usize>, most_hashes: usize) -> Result<Matrix> {
    let selection = select(&app.pool, team, runs, most_hashes).await?;
    let _turn = selection.wait_for_turn(&app.matrix_turns.reading).await;
    selection.load(&app.pool, rows).await
}

/// Takes the artifacts that differ first, each with all its versions or with none.
pub async fn select(
    executor: impl PgExecutor<'_>,
    team: TeamId,
    runs: &[Run],
    most_hashes: usize,
) -> Result<Selection> {
    let mut versions = BTreeMap::<_, BTreeSet<_>>::new();
    let unpatched = runs.iter().filter(|run| run.purpose != Purpose::Fix);
    for artifact in unpatched.flat_map(|run| &run.artifacts) {
        versions.entry(&artifact.path).or_default().insert(artifact.sha256);
    }
    // Versions of the analysis may split a file differently, so only one is used: the one that covers the most.
    let outlines = sqlx::query!(
        r#"with known as (select id, artifact_sha256, analysis from outlines where team_id = $1 and artifact_sha256 = any($2))
           select id as "id!", artifact_sha256 as "artifact!", (select max(ordinal) from sections where outline_id = known.id) as sections
           from known where analysis = (select analysis from known group by analysis order by count(*) desc, analysis desc limit 1)"#,
        team.0,
        &as_text(&Vec::from_iter(versions.values().flatten().copied()))
    );
    let outlines = outlines.fetch_all(executor).await?.into_iter();
    let outlines = outlines.map(|row| Ok((row.artifact.parse()?, (row.id, row.sections.unwrap_or(0) as usize))));
    let outlines: HashMap<Digest, _> = outlines.collect::<Result<_>>()?;

    let mut versions = Vec::from_iter(versions.into_values());
    versions.sort_by_key(|digests| digests.len() == 1);
    let mut selection = Selection { runs: runs.to_vec(), artifacts: HashMap::new(), hashes: 0 };
    for digests in versions {
        let known = || digests.iter().filter_map(|digest| Some((*digest, outlines.get(digest)?)));
        let hashes = selection.hashes + known().map(|(_, (_, sections))| sections).sum::<usize>();
        if hashes <= most_hashes {
            selection.hashes = hashes;
            selection.artifacts.extend(known().map(|(digest, (outline, _))| (*outline, digest)));
        }
    }
    Ok(selection)
}

impl Selection {
    pub async fn wait_for_turn<'a>(&self, turn: &'a Mutex<()>) -> Option<MutexGuard<'a, ()>> {
        if self.hashes > limits::LIVE_MATRIX_HASHES { Some(turn.lock().await) } else { None }
    }

    pub async fn load(self, executor: impl PgExecutor<'_>, rows: Range<usize>) -> Result<Matrix> {
        let ids = Vec::from_iter(self.artifacts.keys().copied());
        let sections = sqlx::query!(
            r#"select outline_id, location as "location: Json<Vec<Place>>", size, sha256
               from unnest($1::bigint[]) id, lateral (select * from sections where outline_id = id order by ordinal) own"#,
            &ids
        );
        let (mut sections, mut outlines) = (sections.fetch(executor), HashMap::<Digest, Vec<Section>>::new());
        while let Some(mut row) = sections.try_next().await? {
            row.location.shrink_to_fit();
            let section = Section { location: row.location.0, size: row.size as u64, sha256: row.sha256.parse()? };
            outlines.entry(self.artifacts[&row.outline_id]).or_default().push(section);
        }
        drop(sections);
        let matrix = tokio::task::spawn_blocking(move || samebits_planner::matrix(&self.runs, &outlines, rows));
        Ok(matrix.await.context("the matrix broke down")?)
    }
}
