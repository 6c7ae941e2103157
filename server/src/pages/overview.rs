use axum::response::Html;
use samebits_web::overview::{ArtifactsPage, ChecksPage, OverviewPage, SearchPage, WelcomePage};

use super::{PageRequest, render};
use crate::auth::Reader;
use crate::checks::list::{self as checks, Owner};
use crate::error::Result;
use crate::extract::Query;
use crate::fleet;
use crate::history::overview::{self, Span};
use crate::inspect::artifacts::{self, Wanted};
use crate::paging::Paging;
use crate::projects::list::{self as projects, Filter};

pub async fn show(page_request: PageRequest, Reader(caller): Reader, Query(span): Query<Span>) -> Result<Html<String>> {
    let (viewer, overview) = (
        page_request.viewer(&caller, caller.team).await?,
        overview::load(&page_request.pool, caller.team, &span).await?,
    );
    if overview.projects == 0 {
        let has_worker = !fleet::for_team(&page_request.pool, caller.team).await?.is_empty();
        return render(&WelcomePage { viewer, has_worker, server_url: page_request.link("") });
    }
    let projects = projects::search(&page_request.pool, caller.team, &Filter::default(), &Paging::default()).await?;
    render(&OverviewPage { viewer, overview, days: span.days(), projects })
}

pub async fn search(
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let projects = projects::search(&page_request.pool, caller.team, &filter, &paging).await?;
    let wanted = Wanted { sha256: filter.words().into() };
    let artifacts = match wanted.digits() {
        Some(_) => Some(artifacts::find(&page_request.pool, caller.team, &wanted, &Paging::first(20)).await?),
        None => None,
    };
    render(&SearchPage { viewer: page_request.viewer(&caller, caller.team).await?, projects, artifacts })
}

pub async fn artifacts(
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(wanted): Query<Wanted>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let artifacts = artifacts::find(&page_request.pool, caller.team, &wanted, &paging).await?;
    render(&ArtifactsPage { viewer: page_request.viewer(&caller, caller.team).await?, artifacts })
}

pub async fn checks(
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(filter): Query<checks::Filter>,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let checks = checks::filtered(&page_request.pool, Owner::Team(caller.team), &filter, &paging).await?;
    render(&ChecksPage { viewer: page_request.viewer(&caller, caller.team).await?, checks })
}
