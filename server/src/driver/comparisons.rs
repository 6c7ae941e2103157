//! Starts a comparison of two uploads. It is a row of `checks`, so that leases and retries work as for any other.

use chrono::Utc;
use samebits_model::api::NewComparison;
use samebits_model::artifact::Artifact;
use samebits_model::ids::CheckId;
use samebits_model::recipe::check_name;
use samebits_model::text::escape;
use sqlx::types::Json;

use super::start;
use crate::app::App;
use crate::auth::Caller;
use crate::blobs;
use crate::checks::Check;
use crate::error::{Error, Result};

pub async fn start(app: &App, caller: &Caller, wanted: &NewComparison) -> Result<CheckId> {
    let name = wanted.name.as_deref().unwrap_or("file");
    check_name(name).map_err(|message| Error::invalid("name", message))?;
    let mut files = Vec::new();
    for (field, sha256) in [("a", wanted.a), ("b", wanted.b)] {
        let size = app.blobs.size(caller.team, sha256).await.map_err(|error| match error {
            Error::Refused(_) => Error::invalid(field, "this team has no such upload"),
            trouble => trouble,
        })?;
        files.push(Artifact { path: escape(name.as_bytes()), sha256, size, executable: false, link: None });
    }
    let (check, mut transaction) = (Check { id: CheckId::generate(), team: caller.team }, app.pool.begin().await?);
    sqlx::query!(
        "insert into checks (id, team_id, files, submitted_by, created_at, planned_runs) values ($1, $2, $3, $4, $5, 1)",
        check.id.0,
        check.team.0,
        Json(&files) as _,
        caller.name,
        Utc::now()
    )
    .execute(&mut *transaction)
    .await?;
    blobs::pin(&mut *transaction, check.team, check.id, &[wanted.a, wanted.b]).await?;
    start::admit(app, &mut transaction, check.team).await?;
    super::advance(app, &mut transaction, check).await?;
    transaction.commit().await?;
    Ok(check.id)
}
