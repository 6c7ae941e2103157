//! Hands queued tasks to workers. `claim_task`, in the migrations, decides which.

use std::sync::Arc;
use std::time::Duration;

use samebits_model::ids::{LeaseId, WorkerId};
use samebits_model::protocol::{LONGEST_WAIT, Lease};
use samebits_model::task::Work;
use sqlx::types::Json;

use super::waiters::Waiter;
use crate::app::App;
use crate::auth::{Caller, Teams};
use crate::error::Result;
use crate::projects::secrets;
use crate::signals::Signal;
use crate::workers;

/// Waits for a task, holding no database connection meanwhile. It gives up in time for the worker to stay online.
pub async fn wait_for_task(app: &App, caller: &Caller, worker: WorkerId) -> Result<Option<Lease>> {
    let machine = workers::touch(app, caller, worker).await?;
    let waiter = Arc::new(Waiter { worker, machine, teams: Teams(caller.teams.0.clone()) });
    let mut resumed = app.signals.subscribe(Signal::WorkerResumed);
    let deadline = tokio::time::Instant::now() + Duration::min(LONGEST_WAIT, app.config.lease / 3);
    let mut turn = None;
    loop {
        let announced = app.waiters.announced();
        if let Some(lease) = claim(app, worker).await? {
            return Ok(Some(lease));
        }
        drop(turn.take());
        let mut register = app.waiters.register(waiter.clone());
        if app.waiters.announced() != announced
            && let Some(lease) = claim(app, worker).await?
        {
            return Ok(Some(lease));
        }
        tokio::select! {
            woken = &mut register.woken => turn = woken.ok(),
            _ = resumed.changed() => {}
            () = tokio::time::sleep_until(deadline) => return Ok(None),
            () = app.stopping.cancelled() => return Ok(None),
        }
    }
}

async fn claim(app: &App, worker: WorkerId) -> Result<Option<Lease>> {
    let id = LeaseId::generate();
    let task = sqlx::query!(
        r#"select task as "id!", task_work as "work!: Json<Work>" from claim_task($1, $2, $3)"#,
        worker.0,
        id.0,
        app.lease_seconds()
    );
    let Some(task) = task.fetch_optional(&app.pool).await? else { return Ok(None) };
    let (task, work) = (task.id.into(), task.work.0);
    let secrets = if work.takes_secrets() { secrets::for_task(app, task).await? } else { Default::default() };
    app.metrics.leases.inc();
    tracing::debug!(%task, %worker, "leased");
    Ok(Some(Lease {
        id,
        task,
        seconds: app.config.lease.as_secs() as u32,
        work,
        secrets,
        has_bucket: app.blobs.has_bucket(),
    }))
}
