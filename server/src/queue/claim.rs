//! Hands queued tasks to workers.

use std::time::Duration;

use samebits_model::ids::{LeaseId, WorkerId};
use samebits_model::machine::Machine;
use samebits_model::protocol::Lease;
use samebits_model::task::Work;
use sqlx::types::Json;

use crate::app::App;
use crate::auth::Caller;
use crate::error::Result;
use crate::projects::secrets;
use crate::signals::Signal;
use crate::workers;

const LONGEST_WAIT: Duration = Duration::from_secs(20);

/// Waits for a task, holding no database connection meanwhile. It gives up in time for the worker to stay online.
pub async fn wait_for_task(app: &App, caller: &Caller, worker: WorkerId) -> Result<Option<Lease>> {
    let machine = workers::touch(app, caller, worker).await?;
    let mut news = app.signals.subscribe(Signal::TaskQueued);
    let deadline = tokio::time::Instant::now() + LONGEST_WAIT.min(app.config.lease / 3);
    loop {
        if let Some(lease) = claim(app, caller, worker, &machine).await? {
            return Ok(Some(lease));
        }
        tokio::select! {
            _ = news.changed() => {}
            () = tokio::time::sleep_until(deadline) => return Ok(None),
            () = app.stopping.cancelled() => return Ok(None),
        }
    }
}

async fn claim(app: &App, caller: &Caller, worker: WorkerId, machine: &Machine) -> Result<Option<Lease>> {
    let id = LeaseId::generate();
    let task = sqlx::query!(
        r#"with claimed as (
               update tasks set state = 'leased', lease_id = $1, lease_expires_at = now() + make_interval(secs => $2),
                                worker_id = $3, machine = $4
               where id = (
                   select id from tasks
                   where state = 'queued' and ($5::uuid[] is null or team_id = any($5))
                     and labels <@ $6 and (hosts = '{}' or $7 = any(hosts)) and ($8 or not network)
                     and (worker_id = $3 and shuns_worker_until > now()) is not true
                     and exists (select from workers join tokens on tokens.id = token_id where workers.id = $3 and not draining and revoked_at is null)
                   order by check_id, id limit 1 for no key update skip locked
               )
               returning id, work
           ), earlier_log as (delete from log_chunks using claimed where task_id = claimed.id)
           select id, work as "work: Json<Work>" from claimed"#,
        id.0,
        app.lease_seconds(),
        worker.0,
        Json(machine) as _,
        caller.teams.ids(),
        &Vec::from_iter(machine.labels.iter().cloned()),
        machine.host,
        machine.network
    );
    let Some(task) = task.fetch_optional(&app.pool).await? else { return Ok(None) };
    let (task, work) = (task.id.into(), task.work.0);
    let secrets = if work.takes_secrets() { secrets::for_task(app, task).await? } else { Default::default() };
    Ok(Some(Lease { id, task, seconds: app.config.lease.as_secs() as u32, work, secrets }))
}
