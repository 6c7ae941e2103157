//! The routes under `/api/v1`, one file for each subject. Each handler describes itself for the OpenAPI document.

mod attestations;
mod checks;
mod comparisons;
mod inspection;
mod leases;
mod open;
mod operations;
mod overview;
mod project_settings;
mod projects;
mod runs;
mod studies;
mod teams;
mod tokens;
mod uploads;
mod verifications;
mod waivers;
mod webhooks;
mod workers;

use utoipa::ToSchema;
use utoipa_axum::router::OpenApiRouter;

use crate::app::App;

type Routes = OpenApiRouter<App>;

/// Bytes, as they are.
#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
#[expect(dead_code, reason = "it only describes bodies")]
struct Binary(Vec<u8>);

pub fn routes() -> Routes {
    let subjects = [
        checks::routes,
        runs::routes,
        uploads::routes,
        projects::routes,
        teams::routes,
        tokens::routes,
        workers::routes,
        leases::routes,
        comparisons::routes,
        studies::routes,
        project_settings::routes,
        waivers::routes,
        webhooks::routes,
        overview::routes,
        inspection::routes,
        verifications::routes,
        attestations::routes,
    ];
    let version_1 = subjects.into_iter().fold(Routes::new(), |all, subject| all.merge(subject()));
    operations::routes().merge(open::routes()).nest("/api/v1", version_1)
}
