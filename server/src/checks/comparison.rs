//! Reads a comparison of two uploads.

use samebits_model::api::ComparisonReport;
use samebits_model::artifact::Artifact;
use samebits_model::ids::{CheckId, TeamId};
use sqlx::types::Json;

use super::{Check, read};
use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};

pub type Files = [Artifact; 2];

/// The comparison, if the caller may see it, and whether its files are identical.
pub async fn find(app: &App, caller: &Caller, id: CheckId) -> Result<(Check, bool)> {
    let row = sqlx::query!(
        r#"select team_id, files as "files!: Json<Files>" from checks where id = $1 and files is not null"#,
        id.0
    );
    let row = row.fetch_optional(&app.pool).await?.filter(|row| caller.sees(TeamId(row.team_id)));
    let row = row.ok_or_else(|| Error::not_found("comparison"))?;
    Ok((Check { id, team: row.team_id.into() }, row.files[0] == row.files[1]))
}

pub async fn report(app: &App, check: Check, identical: bool) -> Result<ComparisonReport> {
    let report = read::report(app, check).await?;
    Ok(ComparisonReport {
        schema_version: report.schema_version,
        id: check.id,
        url: app.link(&format!("/comparisons/{}", check.id)),
        name: report.project,
        state: report.state,
        summary: report.summary.trim().into(),
        identical,
        differences: report.differences,
        notes: report.warnings,
    })
}
