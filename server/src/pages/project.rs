use axum::response::Html;
use samebits_model::history::ListedProject;
use samebits_web::Viewer;
use samebits_web::project::{HistoryPage, ProjectChecksPage, StatusesPage};

use super::{Visit, render};
use crate::checks::list::{self as checks, Filter, Owner};
use crate::error::Result;
use crate::extract::Query;
use crate::history::{stretch, tools};
use crate::notify::deliveries::{self, Recipient};
use crate::paging::Paging;
use crate::projects::access::{Access, Managed, Readable};
use crate::projects::{list, settings};

/// As many as fit across a page.
const HISTORY: u16 = 28;
const LATEST_CHECKS: u16 = 8;

/// What stands at the top of each of a project's pages.
pub async fn frame(visit: &Visit, project: &Access) -> Result<(Viewer, ListedProject)> {
    Ok((visit.viewer(&project.caller, project.team).await?, list::get(&visit.pool, project.team, project.id).await?))
}

pub async fn history(visit: Visit, Readable(project): Readable, Query(paging): Query<Paging>) -> Result<Html<String>> {
    let (viewer, listed) = frame(&visit, &project).await?;
    let (owner, latest) = (Owner::Project(project.id), Paging::first(LATEST_CHECKS));
    render(&HistoryPage {
        viewer,
        listed,
        branch: settings::load(&visit.pool, project.id).await?.default_branch,
        history: stretch::load(&visit.pool, project.id, &paging.or_limit(HISTORY)).await?,
        tools: tools::changes(&visit.pool, project.id).await?,
        checks: checks::filtered(&visit.pool, owner, &Filter::default(), &latest).await?.items,
    })
}

pub async fn checks(
    visit: Visit,
    Readable(project): Readable,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let (viewer, listed) = frame(&visit, &project).await?;
    let checks = checks::filtered(&visit.pool, Owner::Project(project.id), &filter, &paging).await?;
    render(&ProjectChecksPage { viewer, listed, checks })
}

pub async fn statuses(visit: Visit, Managed(project): Managed, Query(paging): Query<Paging>) -> Result<Html<String>> {
    let (viewer, listed) = frame(&visit, &project).await?;
    let deliveries = deliveries::list(&visit.pool, Recipient::ForgeOf(project.id), &paging).await?;
    render(&StatusesPage { viewer, listed, deliveries })
}
