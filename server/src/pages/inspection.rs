use axum::response::Html;
use samebits_model::ids::CheckId;
use samebits_web::inspection::{ComparisonPage, DifferencePage, DifferencesPage, LevelPage, PairPage};
use serde::Deserialize;

use super::{Visit, render};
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
    visit: Visit,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(level): Query<Level>,
) -> Result<Html<String>> {
    let check = checks::find(&visit.pool, &caller, id).await?;
    let report = read::stored(&visit.pool, check).await?;
    render(&LevelPage {
        viewer: visit.viewer(&caller, check.team).await?,
        check: list::summary(&visit.pool, id).await?,
        level: levels::load(&visit.pool, check.team, &report, &level).await?,
        first: level.first_row(),
        within: level.within.unwrap_or_default(),
        report,
    })
}

pub async fn pair(
    visit: Visit,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(choice): Query<Choice>,
) -> Result<Html<String>> {
    let check = checks::find(&visit.pool, &caller, id).await?;
    render(&PairPage {
        viewer: visit.viewer(&caller, check.team).await?,
        check: list::summary(&visit.pool, id).await?,
        pair: pair::load(&visit.pool, check, &read::stored(&visit.pool, check).await?, &choice).await?,
    })
}

pub async fn differences(
    visit: Visit,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(start): Query<Start>,
) -> Result<Html<String>> {
    let check = checks::find(&visit.pool, &caller, id).await?;
    render(&DifferencesPage {
        viewer: visit.viewer(&caller, check.team).await?,
        check: list::summary(&visit.pool, id).await?,
        report: read::stored(&visit.pool, check).await?,
        first: start.offset as usize,
    })
}

pub async fn difference(
    visit: Visit,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Html<String>> {
    let check = checks::find(&visit.pool, &caller, id).await?;
    let report = read::stored(&visit.pool, check).await?;
    render(&DifferencePage {
        viewer: visit.viewer(&caller, check.team).await?,
        check: Some(list::summary(&visit.pool, id).await?),
        detail: detail(&visit, check, &report, &name).await?,
        report,
    })
}

pub async fn comparison(
    visit: Visit,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(start): Query<Start>,
) -> Result<Html<String>> {
    let (check, identical) = comparison::find(&visit, &caller, id).await?;
    render(&ComparisonPage {
        viewer: visit.viewer(&caller, check.team).await?,
        report: comparison::report(&visit, check, identical).await?,
        first: start.offset as usize,
    })
}

pub async fn compared_difference(
    visit: Visit,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Html<String>> {
    let (check, _) = comparison::find(&visit, &caller, id).await?;
    let report = read::stored(&visit.pool, check).await?;
    let detail = detail(&visit, check, &report, &name).await?;
    render(&DifferencePage { viewer: visit.viewer(&caller, check.team).await?, check: None, report, detail })
}
