//! Waivers that were added on the server. They join the recipe's own in every check of the project.

use chrono::Utc;
use samebits_model::audit::AuditAction;
use samebits_model::ids::{ProjectId, WaiverId};
use samebits_model::project::StoredWaiver;
use samebits_model::recipe::{Waiver, check_name};
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::app::App;
use crate::audit::Actor;
use crate::driver::late_waivers;
use crate::error::{Error, Result};

const MOST: usize = 500;

pub async fn add(app: &App, project: ProjectId, waiver: Waiver, owner: String, by: Actor<'_>) -> Result<StoredWaiver> {
    waiver.check().map_err(|(field, message)| Error::invalid(field, message))?;
    check_name(&owner).map_err(|message| Error::invalid("owner", message))?;
    let created_at = Utc::now();
    if !waiver.holds_on(created_at.date_naive()) {
        return Err(Error::invalid("until", "this day has passed"));
    }
    if list(&app.pool, project).await?.len() >= MOST {
        return Err(Error::conflict(format!("a project may have {MOST} waivers; remove those that have expired")));
    }
    let (id, mut transaction) = (WaiverId::generate(), app.pool.begin().await?);
    sqlx::query!(
        "insert into waivers (id, project_id, waiver, owner, created_at) values ($1, $2, $3, $4, $5)",
        id.0,
        project.0,
        Json(&waiver) as _,
        owner,
        created_at
    )
    .execute(&mut *transaction)
    .await?;
    by.record_in(&mut transaction, project, AuditAction::AddedWaiver, &describe(&waiver)).await?;
    late_waivers::renew_statuses(app, &mut transaction, project, &waiver).await?;
    transaction.commit().await?;
    Ok(StoredWaiver { id, waiver, owner, created_at })
}

pub async fn list(executor: impl PgExecutor<'_>, project: ProjectId) -> Result<Vec<StoredWaiver>> {
    let rows = sqlx::query!(
        r#"select id, waiver as "waiver: Json<Waiver>", owner, created_at from waivers where project_id = $1 order by id"#,
        project.0
    );
    let rows = rows.fetch_all(executor).await?.into_iter();
    Ok(rows
        .map(|row| StoredWaiver {
            id: row.id.into(),
            waiver: row.waiver.0,
            owner: row.owner,
            created_at: row.created_at,
        })
        .collect())
}

pub async fn remove(app: &App, project: ProjectId, id: WaiverId, by: Actor<'_>) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let removed = sqlx::query_scalar!(
        r#"delete from waivers where project_id = $1 and id = $2 returning waiver as "waiver: Json<Waiver>""#,
        project.0,
        id.0
    );
    let Json(waiver) = removed.fetch_optional(&mut *transaction).await?.ok_or_else(|| Error::not_found("waiver"))?;
    by.record_in(&mut transaction, project, AuditAction::RemovedWaiver, &describe(&waiver)).await?;
    late_waivers::renew_statuses(app, &mut transaction, project, &waiver).await?;
    Ok(transaction.commit().await?)
}

fn describe(waiver: &Waiver) -> String {
    format!("{} ({})", waiver.location.join(" › "), waiver.reason)
}
