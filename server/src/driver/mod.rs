//! Starts checks and moves them on: asks the planner what comes next, and makes the queue and the report say so.
//!
//! Whatever changes a check locks its row first and its tasks second, so two servers never advance it at once.

pub mod comparisons;
mod ending;
pub mod late_waivers;
pub mod repo_recipe;
pub mod schedule;
pub mod start;
pub mod state;
pub mod studies;

use std::collections::{BTreeSet, HashMap};

use anyhow::Context;
use samebits_model::ids::TaskId;
use samebits_model::limits;
use samebits_model::recipe::Source;
use samebits_model::report::{Report, State};
use samebits_model::task::{Needs, RecipeLookup, Task, Work};
use samebits_planner::{CheckState, Next};
use serde_json::{Value, json};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::app::App;
use crate::blobs;
use crate::checks::{Check, matrix, read};
use crate::error::{Error, Result};
use crate::{quota, signals};

/// Up to this size, a check is moved on after every result.
const SMALL_CHECK_TASKS: i32 = 24;
/// A task may hold a megabyte of recipe, and Postgres takes 256 MB of JSON at most.
const BATCH: usize = 50;

/// Holds the check's row until the transaction ends, and says whether the check is still going.
pub async fn lock(connection: &mut PgConnection, check: Check) -> Result<bool> {
    let is_open = sqlx::query_scalar!(
        r#"select ended_at is null as "is_open!" from checks where id = $1 for no key update"#,
        check.id.0
    );
    Ok(is_open.fetch_optional(connection).await?.unwrap_or(false))
}

/// Moves a [locked](lock) check on after one more of its tasks has ended.
///
/// The planner replays every finished task, so asking it after every result would cost the square of a check's size. A large
/// check is asked when it has nothing left to run, or by a background job a few seconds later.
pub async fn take_result(app: &App, connection: &mut PgConnection, check: Check) -> Result<()> {
    let deferred = sqlx::query!(
        "update checks set unprocessed_tasks = unprocessed_tasks + 1,
                           catch_up_at = coalesce(catch_up_at, now() + (processed_tasks + wanted_tasks) * interval '25 ms')
         where id = $1 and processed_tasks + wanted_tasks > $2 and unprocessed_tasks + 1 < wanted_tasks",
        check.id.0,
        SMALL_CHECK_TASKS
    );
    if deferred.execute(&mut *connection).await?.rows_affected() == 0 {
        advance(app, connection, check).await
    } else {
        Ok(())
    }
}

/// The check must be [locked](lock) and still going.
pub async fn advance(app: &App, connection: &mut PgConnection, check: Check) -> Result<()> {
    let next = plan(connection, check).await?;
    if next.tasks.is_empty() {
        return end(app, connection, check, next.report).await;
    }
    let keys: Vec<_> = next.tasks.iter().map(|task| task.key.clone()).collect();
    let open = sqlx::query!(
        "with unwanted as (delete from tasks where check_id = $1 and state = 'queued' and key <> all($2))
         select key, hosts, state from tasks where check_id = $1 and key = any($2)",
        check.id.0,
        &keys
    );
    let open = open.fetch_all(&mut *connection).await?;
    let open: HashMap<_, _> = open.iter().map(|row| (&row.key, row)).collect();
    let is_news =
        |task: &&Task| open.get(&task.key).is_none_or(|row| row.state == "queued" && row.hosts != task.needs.hosts);
    enqueue(connection, check, &next.tasks.iter().filter(is_news).collect::<Vec<_>>()).await?;
    save(connection, check, &next.report, next.tasks.len()).await
}

pub async fn plan(connection: &mut PgConnection, check: Check) -> Result<Next> {
    let row = sqlx::query!(
        r#"select recipe_lookup as "lookup: Json<RecipeLookup>", report is not null as "has_report!" from checks where id = $1"#,
        check.id.0
    );
    let row = row.fetch_one(&mut *connection).await?;
    let state = state::load(connection, check).await?;
    if let Some(Json(lookup)) = row.lookup.filter(|_| state.done.is_empty()) {
        return look_up(&state, lookup);
    }
    let blank = state.blank_report();
    match tokio::task::spawn_blocking(move || samebits_planner::advance(&state)).await {
        Ok(next) => Ok(next),
        // The same tasks would break it again, so the check ends here.
        Err(error) if error.is_panic() => {
            tracing::error!(check = %check.id, %error, "the planner broke down");
            let summary =
                "Our own trouble, not the build's: the planner broke down. The server's log says where.".into();
            let so_far = if row.has_report { read::stored(connection, check).await? } else { blank };
            Ok(Next { tasks: Vec::new(), report: Report { state: State::Errored, summary, ..so_far } })
        }
        Err(error) => Err(anyhow::Error::from(error).into()),
    }
}

/// There is nothing to plan until the recipe is known. Its fetch has the planner's own key, and so serves both.
fn look_up(state: &CheckState, lookup: RecipeLookup) -> Result<Next> {
    let recipe = state.job.recipe().context("only a check looks for its recipe")?;
    let origin = recipe.source.as_ref().and_then(Source::origin).context("a placeholder recipe has no source")?;
    let work = Work::Fetch { origin, timeout: recipe.timeout, recipe: Some(lookup) };
    let fetch =
        Task { key: samebits_planner::FETCH_KEY.into(), needs: Needs { network: true, ..Needs::default() }, work };
    let report = Report { summary: "Reading the commit's recipe.".into(), ..state.blank_report() };
    Ok(Next { tasks: vec![fetch], report })
}

pub async fn cancel(app: &App, check: Check, by: &str) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    if !lock(&mut transaction, check).await? {
        return Err(Error::conflict("this check has already ended"));
    }
    abandon(app, &mut transaction, check, State::Cancelled, &format!("Cancelled by {by}.")).await?;
    Ok(transaction.commit().await?)
}

/// Ends a [locked](lock) check before the planner has. A verdict that was already known stands.
pub async fn abandon(app: &App, connection: &mut PgConnection, check: Check, state: State, why: &str) -> Result<()> {
    let unprocessed = sqlx::query_scalar!("select unprocessed_tasks from checks where id = $1", check.id.0);
    let report = match unprocessed.fetch_one(&mut *connection).await? {
        0 => read::stored(&mut *connection, check).await?,
        _ => plan(connection, check).await?.report,
    };
    end(app, connection, check, report.abandoned(state, why)).await
}

async fn end(app: &App, connection: &mut PgConnection, check: Check, mut report: Report) -> Result<()> {
    sqlx::query!(
        "update tasks set state = 'cancelled', lease_expires_at = null where check_id = $1 and state in ('queued', 'leased')",
        check.id.0
    )
    .execute(&mut *connection)
    .await?;
    let selection = matrix::select(&mut *connection, check.team, &report.runs, limits::MATRIX_HASHES).await?;
    let turn = selection.wait_for_turn(&app.matrix_turns.ending).await;
    report.sections = selection.load(&mut *connection, samebits_planner::REPORTED_ROWS).await?;
    drop(turn);
    save(connection, check, &report, 0).await?;
    tracing::debug!(check = %check.id, state = %report.state, "a check ended");
    ending::announce(app, connection, check, &report).await?;
    quota::charge(connection, check).await?;
    Ok(signals::send_ending(connection, check.id).await?)
}

/// Adds the tasks, or gives new hosts to those that are queued already.
async fn enqueue(connection: &mut PgConnection, check: Check, tasks: &[&Task]) -> Result<()> {
    if tasks.is_empty() {
        return Ok(());
    }
    let row = |Task { key, needs, work }: &&Task| {
        json!({
            "id": TaskId::generate(), "key": key, "description": work.to_string(), "work": work, "inputs": work.inputs(),
            "labels": needs.labels, "hosts": needs.hosts, "network": needs.network,
        })
    };
    let inputs: BTreeSet<_> = tasks.iter().flat_map(|task| task.work.inputs()).collect();
    blobs::pin(&mut *connection, check.team, check.id, &Vec::from_iter(inputs)).await?;
    for batch in tasks.chunks(BATCH) {
        sqlx::query!(
            "insert into tasks (check_id, team_id, id, key, description, work, inputs, labels, hosts, network)
             select $1, $2, * from jsonb_to_recordset($3)
                 as (id uuid, key text, description text, work jsonb, inputs text[], labels text[], hosts text[], network boolean)
             on conflict (check_id, key) do update set hosts = excluded.hosts where tasks.state = 'queued'",
            check.id.0,
            check.team.0,
            Value::from_iter(batch.iter().map(row))
        )
        .execute(&mut *connection)
        .await?;
    }
    Ok(())
}

async fn save(connection: &mut PgConnection, check: Check, report: &Report, wanted: usize) -> Result<()> {
    sqlx::query!(
        "update checks set report = $2, state = $3, verdict = $4, summary = $5, commit = $6, ended_at = case when $7 then now() end,
                           processed_tasks = (select count(*) from tasks where check_id = $1 and state = 'done'),
                           wanted_tasks = $8, match_result = $9, passes = $10, unprocessed_tasks = 0, catch_up_at = null
         where id = $1",
        check.id.0,
        Json(report) as _,
        report.state.to_string(),
        report.verdict.map(|verdict| verdict.to_string()),
        report.summary,
        report.commit,
        report.state.has_ended(),
        wanted as i32,
        report.match_result().map(|result| result.to_string()),
        report.passes()
    )
    .execute(connection)
    .await?;
    Ok(())
}
