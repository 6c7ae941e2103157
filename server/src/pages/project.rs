use axum::response::Html;
use samebits_model::history::ListedProject;
use samebits_web::Viewer;
use samebits_web::project::{HistoryPage, ProjectChecksPage, StatusesPage};

use super::{PageRequest, render};
use crate::checks::list::{self as checks, Filter, Owner};
use crate::error::Result;
use crate::extract::Query;
use crate::history::{page, tools};
use crate::notify::deliveries::{self, Recipient};
use crate::paging::Paging;
use crate::projects::access::{Access, Managed, Readable};
use crate::projects::{list, settings};

/// As many as fit across a page.
const HISTORY: u16 = 28;
const LATEST_CHECKS: u16 = 8;

/// What stands at the top of each of a project's pages.
pub async fn frame(page_request: &PageRequest, project: &Access) -> Result<(Viewer, ListedProject)> {
    Ok((
        page_request.viewer(&project.caller, project.team).await?,
        list::get(&page_request.pool, project.team, project.id).await?,
    ))
}

pub async fn history(
    page_request: PageRequest,
    Readable(project): Readable,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let (viewer, listed) = frame(&page_request, &project).await?;
    let (owner, latest) = (Owner::Project(project.id), Paging::first(LATEST_CHECKS));
    render(&HistoryPage {
        viewer,
        listed,
        branch: settings::load(&page_request.pool, project.id).await?.default_branch,
        history: page::load(&page_request.pool, project.id, &paging.or_limit(HISTORY)).await?,
        tools: tools::changes(&page_request.pool, project.id).await?,
        checks: checks::filtered(&page_request.pool, owner, &Filter::default(), &latest).await?.items,
    })
}

pub async fn checks(
    page_request: PageRequest,
    Readable(project): Readable,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let (viewer, listed) = frame(&page_request, &project).await?;
    let checks = checks::filtered(&page_request.pool, Owner::Project(project.id), &filter, &paging).await?;
    render(&ProjectChecksPage { viewer, listed, checks })
}

pub async fn statuses(
    page_request: PageRequest,
    Managed(project): Managed,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let (viewer, listed) = frame(&page_request, &project).await?;
    let deliveries = deliveries::list(&page_request.pool, Recipient::ForgeOf(project.id), &paging).await?;
    render(&StatusesPage { viewer, listed, deliveries })
}
