use axum::extract::State;
use axum::response::{Html, Redirect};
use samebits_inquiry::REPORTED_ROWS;
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::text::readable;
use samebits_web::{CheckPage, ComparisonPage, LogPage};
use serde::Deserialize;

use super::{render, viewer};
use crate::app::App;
use crate::auth::{Reader, Submitter};
use crate::checks::{self, comparison, drive, list, logs, outlines, read, start};
use crate::error::{Error, Result};
use crate::extract::{Path, Query};

#[derive(Deserialize)]
pub struct MatrixChoice {
    #[serde(default)]
    row: u32,
}

pub async fn show(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(choice): Query<MatrixChoice>,
) -> Result<Html<String>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    let (mut report, first_row) = (read::report(&app, check).await?, choice.row as usize);
    if first_row > 0 || !report.state.has_ended() {
        let rows = first_row..first_row + REPORTED_ROWS.len();
        report.sections = outlines::matrix(&mut *app.pool.acquire().await?, check.team, &report.runs, rows).await?;
    }
    render(&CheckPage {
        viewer: viewer(&app, &caller, check.team).await?,
        check: list::summaries(&app.pool, &[id.0]).await?.pop().ok_or_else(|| Error::not_found("check"))?,
        tasks: logs::tasks(&app.pool, check).await?,
        log_tails: logs::tails(&app.pool, check)
            .await?
            .into_iter()
            .map(|(task, tail)| (task, readable(&tail)))
            .collect(),
        report,
        first_row,
    })
}

pub async fn log(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, task)): Path<(CheckId, TaskId)>,
) -> Result<Html<String>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    let summary = logs::tasks(&app.pool, check).await?.into_iter().find(|summary| summary.id == task);
    render(&LogPage {
        viewer: viewer(&app, &caller, check.team).await?,
        check: id,
        task: summary.ok_or_else(|| Error::not_found("task"))?,
        log: readable(&logs::read(&app, check, task, 0).await?),
    })
}

pub async fn comparison(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
) -> Result<Html<String>> {
    let (check, identical) = comparison::find(&app, &caller, id).await?;
    render(&ComparisonPage {
        viewer: viewer(&app, &caller, check.team).await?,
        report: comparison::report(&app, check, identical).await?,
    })
}

pub async fn cancel(State(app): State<App>, Submitter(caller): Submitter, Path(id): Path<CheckId>) -> Result<Redirect> {
    drive::cancel(&app, checks::find(&app.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/checks/{id}")))
}

pub async fn rerun(State(app): State<App>, Submitter(caller): Submitter, Path(id): Path<CheckId>) -> Result<Redirect> {
    let again = start::rerun(&app, checks::find(&app.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/checks/{again}")))
}
