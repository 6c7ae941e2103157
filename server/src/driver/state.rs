//! Stores the results of tasks as rows, and reads them back as the planner's input.

use std::collections::HashMap;
use std::mem;

use samebits_model::artifact::Artifact;
use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::ids::TaskId;
use samebits_model::machine::Machine;
use samebits_model::recipe::{Recipe, Waiver};
use samebits_model::study::Study;
use samebits_model::task::{Outcome, TaskResult, Work};
use samebits_planner::{CheckState, CompletedTask, Job};
use sqlx::PgConnection;
use sqlx::types::Json;
use uuid::Uuid;

use crate::checks::Check;
use crate::checks::comparison::Files;
use crate::error::Result;
use crate::fleet;
use crate::projects::waivers;
use anyhow::Context;

/// Artifacts and differences go to tables of their own. Any other outcome is stored whole.
pub async fn record(connection: &mut PgConnection, task: TaskId, mut result: TaskResult) -> Result<()> {
    match &mut result.outcome {
        Outcome::Built { artifacts } => record_artifacts(connection, task, &mem::take(artifacts)).await?,
        Outcome::Compared(comparison) => {
            record_differences(connection, task, &mem::take(&mut comparison.differences)).await?
        }
        _ => {}
    }
    sqlx::query!(
        "with streamed as (delete from log_chunks where task_id = $1)
         update tasks set state = 'done', result = $2, lease_expires_at = null, ended_at = clock_timestamp() where id = $1",
        task.0,
        Json(&result) as _
    )
    .execute(connection)
    .await?;
    Ok(())
}

/// The server's waivers join the recipe's.
pub async fn load(connection: &mut PgConnection, check: Check) -> Result<CheckState> {
    let row = sqlx::query!(
        r#"select coalesce(project_id, studied_project_id) as project, recipe as "recipe: Json<Recipe>",
                  study as "study: Json<Study>", files as "files: Json<Files>", created_at
           from checks where id = $1"#,
        check.id.0
    );
    let row = row.fetch_one(&mut *connection).await?;
    let (created_at, done) = (row.created_at, done(connection, check).await?);
    if let Some(Json(files)) = row.files {
        let job = Job::Compare { files };
        return Ok(CheckState {
            check: check.id,
            created_at,
            job,
            done,
            fleet: Vec::new(),
            slots: 0,
            known_factors: Vec::new(),
        });
    }
    let (project, Json(mut recipe)) = row.project.zip(row.recipe).context("a check has no recipe")?;
    for stored in waivers::list(&mut *connection, project.into()).await? {
        recipe.allow.push(Waiver { reason: format!("{} ({})", stored.waiver.reason, stored.owner), ..stored.waiver });
    }
    // It must not change while this check goes on, so only checks that had ended by then count.
    let known_factors = sqlx::query_scalar!(
        r#"select jsonb_path_query_array(report, '$.differences[*].factors[*]') as "factors!: Json<Vec<Factor>>" from checks
           where project_id = $1 and id < $2 and ended_at < $3 and state = 'finished' order by id desc limit 1"#,
        project,
        check.id.0,
        created_at
    );
    let known_factors =
        known_factors.fetch_optional(&mut *connection).await?.map(|factors| factors.0).unwrap_or_default();
    let fleet = healthy_fleet(connection, check).await?;
    let study = row.study.map(|study| study.0);
    let slots = if study.is_some() { slots_on(connection, &fleet).await? } else { fleet.len() };
    Ok(CheckState { check: check.id, created_at, job: Job::of(recipe, study), done, fleet, slots, known_factors })
}

async fn slots_on(connection: &mut PgConnection, fleet: &[Machine]) -> Result<usize> {
    let hosts: Vec<_> = fleet.iter().map(|machine| machine.host.clone()).collect();
    let slots = sqlx::query_scalar!(
        "select sum(slots) from available_workers available join workers using (id) where available.host = any($1)",
        &hosts
    );
    Ok(slots.fetch_one(connection).await?.unwrap_or_default() as usize)
}

/// Less the hosts that have let this check down twice, unless those are all that there is.
async fn healthy_fleet(connection: &mut PgConnection, check: Check) -> Result<Vec<Machine>> {
    let failing = sqlx::query_scalar!(
        r#"select host as "host!" from tasks, unnest(failed_attempt_hosts) host where check_id = $1 group by host having count(*) > 1"#,
        check.id.0
    );
    let failing = failing.fetch_all(&mut *connection).await?;
    let (unwell, healthy): (Vec<_>, Vec<_>) = fleet::for_check(connection, check.team, check.id)
        .await?
        .into_iter()
        .partition(|machine| failing.contains(&machine.host));
    Ok(if healthy.is_empty() { unwell } else { healthy })
}

pub async fn done(connection: &mut PgConnection, check: Check) -> Result<Vec<CompletedTask>> {
    let tasks = sqlx::query!(
        r#"select id, key, work as "work: Json<Work>", machine as "machine!: Json<Machine>", result as "result!: Json<TaskResult>",
                  array(select difference from differences where comparison_id = tasks.id order by ordinal)
                      as "differences!: Vec<Json<Difference>>"
           from tasks where check_id = $1 and state = 'done' order by ended_at, id"#,
        check.id.0
    );
    let tasks = tasks.fetch_all(&mut *connection).await?;
    let mut artifacts_of = load_artifacts(connection, check).await?;
    let done = tasks.into_iter().map(|task| {
        let mut result = task.result.0;
        match &mut result.outcome {
            Outcome::Built { artifacts } => *artifacts = artifacts_of.remove(&task.id).unwrap_or_default(),
            Outcome::Compared(comparison) => {
                comparison.differences = task.differences.into_iter().map(|row| row.0).collect()
            }
            _ => {}
        }
        let machine = task.machine.0.within(result.system.take());
        CompletedTask { id: task.id.into(), key: task.key, work: task.work.0, machine, result }
    });
    Ok(done.collect())
}

async fn record_artifacts(connection: &mut PgConnection, run: TaskId, artifacts: &[Artifact]) -> Result<()> {
    sqlx::query!(
        "insert into artifacts (run_id, team_id, path, sha256, size, executable, link, ordinal)
         select $1, (select team_id from tasks where id = $1), *
         from rows from (jsonb_to_recordset($2) as (path text, sha256 text, size bigint, executable boolean, link text))
         with ordinality",
        run.0,
        Json(artifacts) as _
    )
    .execute(connection)
    .await?;
    Ok(())
}

async fn record_differences(
    connection: &mut PgConnection,
    comparison: TaskId,
    differences: &[Difference],
) -> Result<()> {
    sqlx::query!(
        "insert into differences (comparison_id, difference, ordinal) select $1, * from jsonb_array_elements($2) with ordinality",
        comparison.0,
        Json(differences) as _
    )
    .execute(connection)
    .await?;
    Ok(())
}

async fn load_artifacts(connection: &mut PgConnection, check: Check) -> Result<HashMap<Uuid, Vec<Artifact>>> {
    // Run by run, since a plan for a plain join can read every check's artifacts.
    let rows = sqlx::query!(
        "select run_id, path, sha256, size, executable, link
         from tasks, lateral (select * from artifacts where run_id = tasks.id offset 0) own
         where check_id = $1 order by run_id, ordinal",
        check.id.0
    );
    let mut artifacts: HashMap<_, Vec<_>> = HashMap::new();
    for row in rows.fetch_all(connection).await? {
        let artifact = Artifact {
            path: row.path,
            sha256: row.sha256.parse()?,
            size: row.size as u64,
            executable: row.executable,
            link: row.link,
        };
        artifacts.entry(row.run_id).or_default().push(artifact);
    }
    Ok(artifacts)
}
