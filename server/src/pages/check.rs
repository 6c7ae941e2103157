use std::collections::HashMap;

use axum::response::{Html, Redirect};
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::limits::LIVE_MATRIX_HASHES;
use samebits_model::report::Report;
use samebits_model::text::readable;
use samebits_planner::REPORTED_ROWS;
use samebits_web::check::{CheckPage, TaskPage};

use super::{PageRequest, render};
use crate::app::App;
use crate::auth::{Admin, Reader, Submitter};
use crate::checks::{self, Check, list, logs, matrix, read};
use crate::driver::{self, start};
use crate::error::{Error, Result};
use crate::extract::Path;
use crate::inspect::map;
use crate::paging::Paging;
use crate::{deletion, history};

const STUDIES: u16 = 10;
const LOG_BYTES: usize = 256 * 1024;

pub async fn show(page_request: PageRequest, Reader(caller): Reader, Path(id): Path<CheckId>) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    let mut report = read::report(&page_request, check).await?;
    let is_study = report.experiment.is_some() || report.bisection.is_some();
    if !report.state.has_ended() && !is_study {
        report.sections =
            matrix::load(&page_request, check.team, &report.runs, REPORTED_ROWS, LIVE_MATRIX_HASHES).await?;
    }
    let studied = sqlx::query_scalar!("select studied_check_id from checks where id = $1", id.0);
    render(&CheckPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: list::summary(&page_request.pool, id).await?,
        maps: map::of_report(&page_request.pool, check.team, &report).await?,
        tasks: logs::tasks(&page_request.pool, check).await?,
        log_tails: running_tails(&page_request, check, &report).await?,
        last_pass: history::pass_before(&page_request.pool, id).await?.filter(|_| !report.passes()),
        studies: checks::studies::list(&page_request, check.team, Some(id), &Paging::first(STUDIES)).await?.items,
        studied: studied.fetch_one(&page_request.pool).await?.map(CheckId),
        report,
    })
}

async fn running_tails(app: &App, check: Check, report: &Report) -> Result<HashMap<TaskId, String>> {
    let tails = if report.pending.is_empty() { Vec::new() } else { logs::tails(&app.pool, check).await? };
    Ok(tails.into_iter().map(|(task, tail)| (task, readable(&tail))).collect())
}

pub async fn task(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path((id, task)): Path<(CheckId, TaskId)>,
) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    let summary = logs::tasks(&page_request.pool, check).await?.into_iter().find(|summary| summary.id == task);
    let log = logs::read(&page_request, check, task, 0).await?;
    let skipped = log.len().saturating_sub(LOG_BYTES);
    render(&TaskPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: list::summary(&page_request.pool, id).await?,
        task: summary.ok_or_else(|| Error::not_found("task"))?,
        run: (1..).zip(read::stored(&page_request.pool, check).await?.runs).find(|(_, run)| run.id == task),
        log: readable(&log[skipped..]),
        skipped: skipped as u64,
    })
}

pub async fn cancel(
    page_request: PageRequest,
    Submitter(caller): Submitter,
    Path(id): Path<CheckId>,
) -> Result<Redirect> {
    driver::cancel(&page_request, checks::find(&page_request.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/checks/{id}")))
}

pub async fn delete(page_request: PageRequest, Admin(caller): Admin, Path(id): Path<CheckId>) -> Result<Redirect> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    let project = list::summary(&page_request.pool, id).await?.project_id;
    deletion::check(&page_request, check, caller.actor()).await?;
    Ok(Redirect::to(&format!("/projects/{project}/checks")))
}

pub async fn rerun(
    page_request: PageRequest,
    Submitter(caller): Submitter,
    Path(id): Path<CheckId>,
) -> Result<Redirect> {
    let again = start::rerun(&page_request, checks::find(&page_request.pool, &caller, id).await?, &caller.name).await?;
    Ok(Redirect::to(&format!("/checks/{again}")))
}
