//! What is known to be wrong on each ref of a project.

use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::project::Trigger;
use samebits_model::recipe::Recipe;
use samebits_model::report::Report;
use samebits_planner::regressions::{AlertChanges, BranchState};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::settings;
use crate::error::Result;
use crate::history::record;

/// Takes a finished check into the state of its ref and, on the default branch, into the history. Returns the news with the last good commit.
pub async fn update<'r>(
    transaction: &mut PgConnection,
    project: ProjectId,
    trigger: &Trigger,
    position: CheckId,
    recipe: &Recipe,
    report: &'r Report,
) -> Result<(AlertChanges<'r>, Option<String>)> {
    let settings = settings::load(&mut *transaction, project).await?;
    let trunk_ref = settings.default_ref();
    // Where hooks keep the default branch's history, a submission that names no ref is somebody's trial.
    let own_ref = trigger
        .r#ref
        .clone()
        .unwrap_or_else(|| if settings.repository.is_some() { String::new() } else { trunk_ref.clone() });
    let own = sqlx::query_scalar!(
        r#"insert into branch_alerts (project_id, ref, state) values ($1, $2, $3)
           on conflict (project_id, ref) do update set ref = excluded.ref returning state as "state: Json<BranchState>""#,
        project.0,
        own_ref,
        Json(BranchState::default()) as _
    );
    let mut own = own.fetch_one(&mut *transaction).await?.0;
    let trunk = sqlx::query_scalar!(
        r#"select state as "state: Json<BranchState>" from branch_alerts where project_id = $1 and ref = $2"#,
        project.0,
        trunk_ref
    );
    let trunk = trunk.fetch_optional(&mut *transaction).await?.map(|trunk| trunk.0);

    if own_ref == trunk_ref {
        record::add(transaction, project, position, &own, recipe, report).await?;
    }
    let news = own.update(position, recipe, report, trunk.as_ref());
    sqlx::query!(
        "update branch_alerts set state = $3 where project_id = $1 and ref = $2",
        project.0,
        own_ref,
        Json(&own) as _
    )
    .execute(transaction)
    .await?;
    Ok((news, own.last_good_commit.or(trunk.and_then(|trunk| trunk.last_good_commit))))
}

pub async fn forget(transaction: &mut PgConnection, project: ProjectId, deleted_ref: Option<&str>) -> Result<()> {
    let forget = sqlx::query!("delete from branch_alerts where project_id = $1 and ref = $2", project.0, deleted_ref);
    Ok(forget.execute(transaction).await.map(drop)?)
}
