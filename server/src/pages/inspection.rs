use axum::response::Html;
use samebits_model::ids::CheckId;
use samebits_web::inspection::{ComparisonPage, DifferencePage, DifferencesPage, LevelPage, PairPage};
use serde::Deserialize;

use super::{PageRequest, render};
use crate::auth::Reader;
use crate::checks::{self, comparison, list, read};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::inspect::difference::detail;
use crate::inspect::levels::{self, Level};
use crate::inspect::pair::{self, Choice};

#[derive(Deserialize)]
pub struct Start {
    #[serde(default)]
    offset: u32,
}

pub async fn level(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(level): Query<Level>,
) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    let report = read::stored(&page_request.pool, check).await?;
    render(&LevelPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: list::summary(&page_request.pool, id).await?,
        level: levels::load(&page_request, check.team, &report, &level).await?,
        first: level.first_row(),
        within: level.within.unwrap_or_default(),
        report,
    })
}

pub async fn pair(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(choice): Query<Choice>,
) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    render(&PairPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: list::summary(&page_request.pool, id).await?,
        pair: pair::load(&page_request, check, &read::stored(&page_request.pool, check).await?, &choice).await?,
    })
}

pub async fn differences(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(start): Query<Start>,
) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    render(&DifferencesPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: list::summary(&page_request.pool, id).await?,
        report: read::stored(&page_request.pool, check).await?,
        first: start.offset as usize,
    })
}

pub async fn difference(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Html<String>> {
    let check = checks::find(&page_request.pool, &caller, id).await?;
    let report = read::stored(&page_request.pool, check).await?;
    render(&DifferencePage {
        viewer: page_request.viewer(&caller, check.team).await?,
        check: Some(list::summary(&page_request.pool, id).await?),
        detail: detail(&page_request, check, &report, &name).await?,
        report,
    })
}

pub async fn comparison(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(start): Query<Start>,
) -> Result<Html<String>> {
    let (check, identical) = comparison::find(&page_request, &caller, id).await?;
    render(&ComparisonPage {
        viewer: page_request.viewer(&caller, check.team).await?,
        report: comparison::report(&page_request, check, identical).await?,
        first: start.offset as usize,
    })
}

pub async fn compared_difference(
    page_request: PageRequest,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Html<String>> {
    let (check, _) = comparison::find(&page_request, &caller, id).await?;
    let report = read::stored(&page_request.pool, check).await?;
    let detail = detail(&page_request, check, &report, &name).await?;
    render(&DifferencePage { viewer: page_request.viewer(&caller, check.team).await?, check: None, report, detail })
}
