//! Any two runs of a team, side by side.

use std::collections::BTreeMap;

use samebits_model::ids::TaskId;
use samebits_model::inspection::{ArtifactPair, PairedRun, RunPair};
use samebits_model::limits::MATRIX_HASHES;
use samebits_model::report::{Report, Run};
use samebits_model::task::Purpose;
use serde::Deserialize;
use sqlx::PgPool;
use utoipa::IntoParams;

use crate::app::App;
use crate::checks::{Check, matrix, read};
use crate::error::{Error, Result};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Choice {
    /// A run that built, of this check or of any other of its team.
    pub a: TaskId,
    pub b: TaskId,
}

pub async fn load(app: &App, check: Check, report: &Report, choice: &Choice) -> Result<RunPair> {
    let pool = &app.pool;
    let (a, b) = (find(pool, check, report, "a", choice.a).await?, find(pool, check, report, "b", choice.b).await?);
    let mut by_path = BTreeMap::<_, [_; 2]>::new();
    for (side, paired) in [&a, &b].into_iter().enumerate() {
        for artifact in &paired.run.artifacts {
            by_path.entry(&artifact.path).or_default()[side] = Some(artifact);
        }
    }
    let unequal = by_path.iter().filter(|(_, [a, b])| a != b);
    let artifacts: Vec<_> =
        unequal.map(|(path, [a, b])| ArtifactPair { path: path.to_string(), a: a.cloned(), b: b.cloned() }).collect();
    // A matrix leaves out the runs of a fix, but here one was asked for.
    let runs = [&a, &b].map(|paired| Run { purpose: Purpose::Repeat, ..paired.run.clone() });
    let sections = matrix::load(app, check.team, &runs, samebits_planner::REPORTED_ROWS, MATRIX_HASHES).await?;
    Ok(RunPair { equal_artifacts: by_path.len() - artifacts.len(), a, b, artifacts, sections })
}

async fn find(pool: &PgPool, check: Check, report: &Report, field: &str, run: TaskId) -> Result<PairedRun> {
    let owner = sqlx::query_scalar!("select check_id from tasks where id = $1 and team_id = $2", run.0, check.team.0);
    let owner = owner.fetch_optional(pool).await?.ok_or_else(|| Error::not_found("run"))?;
    let other =
        if owner == check.id.0 { None } else { Some(read::stored(pool, Check { id: owner.into(), ..check }).await?) };
    let mut numbered = (1..).zip(&other.as_ref().unwrap_or(report).runs);
    let (number, run) = numbered.find(|(_, candidate)| candidate.id == run).ok_or_else(|| Error::not_found("run"))?;
    if run.result.is_none() {
        return Err(Error::invalid(field, "this run did not build, so it has nothing to compare"));
    }
    Ok(PairedRun { check: owner.into(), number, run: run.clone() })
}
