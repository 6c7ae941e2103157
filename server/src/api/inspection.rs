//! Closer looks at a check: one level of its matrix, its artifacts' maps, one difference, two runs, and the pass before it.

use axum::Json;
use axum::extract::State;
use samebits_model::history::Entry;
use samebits_model::ids::CheckId;
use samebits_model::inspection::{ArtifactMap, DifferenceDetail, RunPair};
use samebits_model::report::Matrix;
use utoipa_axum::routes;

use super::Routes;
use crate::app::App;
use crate::auth::Reader;
use crate::checks::{self, comparison, read};
use crate::error::Result;
use crate::extract::{Path, Query};
use crate::history;
use crate::inspect::levels::{self, Level};
use crate::inspect::pair::{self, Choice};
use crate::inspect::{difference, map};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(get_level))
        .routes(routes!(get_maps))
        .routes(routes!(get_difference))
        .routes(routes!(get_compared_difference))
        .routes(routes!(get_pair))
        .routes(routes!(get_last_pass))
}

/// One level of the matrix: the artifacts, or the members or sections of one place. Those that differ come first.
#[utoipa::path(get, path = "/checks/{id}/matrix", tag = "checks", params(("id" = CheckId, Path), Level), responses((status = OK, body = Matrix)))]
async fn get_level(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(level): Query<Level>,
) -> Result<Json<Matrix>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    levels::load(&app, check.team, &read::stored(&app.pool, check).await?, &level).await.map(Json)
}

/// Where the differing bytes lie, in the first few artifacts that differ.
#[utoipa::path(get, path = "/checks/{id}/maps", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Vec<ArtifactMap>)))]
async fn get_maps(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
) -> Result<Json<Vec<ArtifactMap>>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    map::of_report(&app.pool, check.team, &read::stored(&app.pool, check).await?).await.map(Json)
}

/// One difference, with those that follow from it and the bytes around it.
#[utoipa::path(
    get, path = "/checks/{id}/differences/{difference}", tag = "checks",
    params(("id" = CheckId, Path), ("difference" = String, Path)), responses((status = OK, body = DifferenceDetail))
)]
async fn get_difference(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Json<DifferenceDetail>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    difference::detail(&app, check, &read::stored(&app.pool, check).await?, &name).await.map(Json)
}

/// The same, for a comparison of two files.
#[utoipa::path(
    get, path = "/comparisons/{id}/differences/{difference}", tag = "checks",
    params(("id" = CheckId, Path), ("difference" = String, Path)), responses((status = OK, body = DifferenceDetail))
)]
async fn get_compared_difference(
    State(app): State<App>,
    Reader(caller): Reader,
    Path((id, name)): Path<(CheckId, String)>,
) -> Result<Json<DifferenceDetail>> {
    let (check, _) = comparison::find(&app, &caller, id).await?;
    difference::detail(&app, check, &read::stored(&app.pool, check).await?, &name).await.map(Json)
}

/// Sets any two runs side by side, down to their sections. `POST /comparisons` explains two of their artifacts.
#[utoipa::path(get, path = "/checks/{id}/pair", tag = "checks", params(("id" = CheckId, Path), Choice), responses((status = OK, body = RunPair)))]
async fn get_pair(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
    Query(choice): Query<Choice>,
) -> Result<Json<RunPair>> {
    let check = checks::find(&app.pool, &caller, id).await?;
    pair::load(&app, check, &read::stored(&app.pool, check).await?, &choice).await.map(Json)
}

/// The default branch's last pass before this check, or null.
#[utoipa::path(get, path = "/checks/{id}/last-pass", tag = "checks", params(("id" = CheckId, Path)), responses((status = OK, body = Option<Entry>)))]
async fn get_last_pass(
    State(app): State<App>,
    Reader(caller): Reader,
    Path(id): Path<CheckId>,
) -> Result<Json<Option<Entry>>> {
    history::pass_before(&app.pool, checks::find(&app.pool, &caller, id).await?.id).await.map(Json)
}
