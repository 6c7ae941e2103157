//! Waivers that were added on the server. They join the recipe's own in every check of the project.

use chrono::Utc;
use samebits_model::ids::{ProjectId, WaiverId};
use samebits_model::project::StoredWaiver;
use samebits_model::recipe::{Waiver, check_name};
use sqlx::types::Json;
use sqlx::{PgExecutor, PgPool};

use crate::error::{Error, Result};

const MOST: usize = 500;

pub async fn add(pool: &PgPool, project: ProjectId, waiver: Waiver, owner: String) -> Result<StoredWaiver> {
    waiver.check().map_err(|(field, message)| Error::invalid(field, message))?;
    check_name(&owner).map_err(|message| Error::invalid("owner", message))?;
    let created_at = Utc::now();
    if !waiver.holds_on(created_at.date_naive()) {
        return Err(Error::invalid("until", "this day has passed"));
    }
    if list(pool, project).await?.len() >= MOST {
        return Err(Error::conflict(format!("a project may have {MOST} waivers; remove those that have expired")));
    }
    let id = WaiverId::generate();
    sqlx::query!(
        "insert into waivers (id, project_id, waiver, owner, created_at) values ($1, $2, $3, $4, $5)",
        id.0,
        project.0,
        Json(&waiver) as _,
        owner,
        created_at
    )
    .execute(pool)
    .await?;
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

pub async fn remove(pool: &PgPool, project: ProjectId, waiver: WaiverId) -> Result<()> {
    let removed = sqlx::query!("delete from waivers where project_id = $1 and id = $2", project.0, waiver.0)
        .execute(pool)
        .await?;
    if removed.rows_affected() == 0 { Err(Error::not_found("waiver")) } else { Ok(()) }
}
