//! What the holder of a lease can do: keep it alive, report, or hand the task back.

use samebits_model::digest::Digest;
use samebits_model::ids::{LeaseId, TaskId, WorkerId};
use samebits_model::limits;
use samebits_model::protocol::Completion;
use samebits_model::report::State;
use samebits_model::task::{Outcome, Work};
use sqlx::{PgConnection, PgExecutor};

use crate::app::App;
use crate::auth::Caller;
use crate::checks::{Check, outlines, read};
use crate::driver::{self, repo_recipe, start, state};
use crate::error::{Error, Result};
use crate::{blobs, workers};

/// After this many lost leases or troubles, a task is set aside and its check ends as `errored`.
const MOST_FAILED_ATTEMPTS: i32 = 4;

/// A lease that was valid, and the caller's, a moment ago.
pub struct ValidLease {
    id: LeaseId,
    task: TaskId,
    worker: WorkerId,
    pub check: Check,
    pub analysis: i32,
}

pub async fn hold(executor: impl PgExecutor<'_>, caller: &Caller, id: LeaseId) -> Result<ValidLease> {
    let row = sqlx::query!(
        "select tasks.id, check_id, team_id, workers.id as worker, analysis, protocol, version
         from tasks join workers on workers.id = worker_id where lease_id = $1 and token_id = $2 and lease_expires_at is not null",
        id.0,
        caller.token.0
    );
    let row = row.fetch_optional(executor).await?.ok_or_else(lapsed)?;
    workers::check_protocol(row.protocol, &row.version)?;
    let check = Check { id: row.check_id.into(), team: row.team_id.into() };
    Ok(ValidLease { id, task: row.id.into(), worker: row.worker.into(), check, analysis: row.analysis })
}

/// Renews those of the leases that the caller holds, and returns the others.
pub async fn renew(app: &App, caller: &Caller, leases: &[LeaseId]) -> Result<Vec<LeaseId>> {
    // A locked task waits for the next renewal. One that a crash loses does no harm, so the commit waits for no disk.
    let ended = sqlx::query_scalar!(
        r#"with held as (
               select tasks.id, lease_id, worker_id from unnest((select $1::uuid[])) wanted,
                   lateral (select * from tasks where lease_id = wanted offset 0) tasks
               where lease_expires_at is not null and (select token_id from workers where id = worker_id) = $2
           ), renewed as (
               update tasks set lease_expires_at = now() + make_interval(secs => $3) where id = any(array(
                   select id from tasks where id = any(array(select id from held)) and lease_id = any((select $1::uuid[])::uuid[])
                                          and lease_expires_at is not null for no key update skip locked
               ))
           ), seen as (
               update workers set last_seen_at = now(), reported_lost = false, online_until = now() + make_interval(secs => $3)
               where id = any(array(select worker_id from held)) and last_seen_at < now() - make_interval(secs => $3::float8 / 10)
           )
           select array(select unnest((select $1::uuid[])) except select lease_id from held) as "ended!"
           from set_config('synchronous_commit', 'off', true)"#,
        &leases.iter().map(|lease| lease.0).collect::<Vec<_>>(),
        caller.token.0,
        app.lease_seconds()
    );
    Ok(ended.fetch_one(&app.pool).await?.into_iter().map(LeaseId).collect())
}

impl ValidLease {
    pub async fn require_input(&self, executor: impl PgExecutor<'_>, blob: Digest) -> Result<()> {
        let found =
            sqlx::query!("select id from tasks where id = $1 and $2 = any(inputs)", self.task.0, blob.to_string());
        found.fetch_optional(executor).await?.map(drop).ok_or_else(|| Error::not_found("input of this task"))
    }

    /// Renews the lease and adds to the log. A chunk that is sent again, perhaps longer, replaces the first.
    pub async fn heartbeat(&self, app: &App, offset: u64, log: &[u8]) -> Result<()> {
        if offset.saturating_add(log.len() as u64) > limits::LOG_BYTES {
            return Err(Error::too_large(limits::LOG_BYTES));
        }
        let renewed = sqlx::query!(
            "with renewed as (
                 update tasks set lease_expires_at = now() + make_interval(secs => $2)
                 where lease_id = $1 and lease_expires_at is not null returning id
             ), seen as (
                 update workers set last_seen_at = now(), reported_lost = false, online_until = now() + make_interval(secs => $2)
                 where id = $5 and last_seen_at < now() - make_interval(secs => $2::float8 / 10)
             ), logged as (
                 insert into log_chunks (task_id, start, bytes) select id, $3, $4::bytea from renewed where length($4::bytea) > 0
                 on conflict (task_id, start) do update set bytes = excluded.bytes
             )
             select id from renewed",
            self.id.0,
            app.lease_seconds(),
            offset as i64,
            log,
            self.worker.0
        );
        renewed.fetch_optional(&app.pool).await?.map(drop).ok_or_else(lapsed)
    }

    pub async fn complete(&self, app: &App, mut completion: Completion) -> Result<()> {
        let work = self.vet(&mut *app.pool.acquire().await?, &completion).await?;
        outlines::store(&app.pool, self.check.team, self.analysis, std::mem::take(&mut completion.outlines)).await?;

        let _turn = app.reporting.wait(self.check.id).await;
        let mut transaction = app.pool.begin().await?;
        self.lock(&mut transaction).await?;
        let mut refusal = None;
        if let Work::Fetch { recipe: Some(lookup), .. } = &work {
            repo_recipe::adopt(&mut transaction, self.check, lookup, &mut completion.result.outcome).await?;
            // The check was admitted with a placeholder, which asked for two runs.
            match start::admit(app, &mut transaction, self.check.team).await {
                Err(Error::TooBusy { detail, .. }) => refusal = Some(format!("Not checked: {detail}.")),
                admitted => admitted?,
            }
        }
        state::record(&mut transaction, self.task, completion.result).await?;
        match refusal {
            Some(why) => driver::abandon(app, &mut transaction, self.check, State::Errored, &why).await?,
            None => driver::take_result(app, &mut transaction, self.check).await?,
        }
        transaction.commit().await?;
        app.metrics.completions.inc();
        tracing::debug!(check = %self.check.id, task = %self.task, worker = %self.worker, "completed");
        Ok(())
    }

    /// Gives the task's work, if the result fits it and its blobs have come.
    async fn vet(&self, connection: &mut PgConnection, completion: &Completion) -> Result<Work> {
        let work = read::work(&mut *connection, self.check, self.task).await?;
        check_fit(&work, completion)?;
        match blobs::pin(connection, self.check.team, self.check.id, &completion.result.outputs()).await?.first() {
            Some(missing) => Err(Error::invalid("result", format!("the blob {missing} was not uploaded"))),
            None => Ok(work),
        }
    }

    pub async fn release(&self, app: &App, trouble: Option<&str>) -> Result<()> {
        let mut transaction = app.pool.begin().await?;
        self.lock(&mut transaction).await?;
        requeue(app, &mut transaction, self.check, self.task, trouble).await?;
        Ok(transaction.commit().await?)
    }

    /// A lease is taken away only under its check's lock, so one that holds after this holds until the commit.
    async fn lock(&self, connection: &mut PgConnection) -> Result<()> {
        driver::lock(connection, self.check).await?;
        let held = sqlx::query!("select id from tasks where lease_id = $1 and lease_expires_at is not null", self.id.0);
        held.fetch_optional(connection).await?.map(drop).ok_or_else(lapsed)
    }
}

/// Takes a task of a [locked](driver::lock) check from its holder.
pub async fn requeue(
    app: &App,
    connection: &mut PgConnection,
    check: Check,
    task: TaskId,
    trouble: Option<&str>,
) -> Result<()> {
    let row = sqlx::query!(
        r#"update tasks set state = 'queued', lease_id = null, lease_expires_at = null,
                            excluded_workers = array_remove(excluded_workers, worker_id) || worker_id,
                            excluded_until = now() + make_interval(secs => $3 * power(2, cardinality(failed_attempt_hosts))),
                            failed_attempt_hosts = case when $2 then failed_attempt_hosts || (machine ->> 'host') else failed_attempt_hosts end
           where id = $1 returning cardinality(failed_attempt_hosts) as "failed_attempts!", description"#,
        task.0,
        trouble.is_some(),
        app.lease_seconds() / 2.0
    )
    .fetch_one(&mut *connection)
    .await?;
    let Some(trouble) = trouble else { return Ok(()) };
    let trouble: String = samebits_model::text::readable(trouble.as_bytes()).chars().take(1000).collect();
    app.metrics.failed_attempts.inc();
    tracing::warn!(check = %check.id, %task, failed_attempts = row.failed_attempts, trouble, "an attempt at a task failed");
    if row.failed_attempts < MOST_FAILED_ATTEMPTS {
        // Its host may now be one to pass over.
        return driver::advance(app, connection, check).await;
    }
    app.metrics.set_aside.inc();
    let why = format!(
        "Our own trouble, not the build's: workers failed {MOST_FAILED_ATTEMPTS} times at \"{}\", so it was set aside. Last: {trouble}.",
        row.description
    );
    driver::abandon(app, connection, check, State::Errored, &why).await
}

fn check_fit(work: &Work, completion: &Completion) -> Result<()> {
    let artifacts = match &completion.result.outcome {
        outcome if !work.can_end_in(outcome) => return Err(Error::invalid("result.outcome", "does not fit the task")),
        Outcome::Built { artifacts } => &artifacts[..],
        _ => &[],
    };
    let made: std::collections::HashSet<_> = artifacts.iter().map(|artifact| artifact.sha256).collect();
    if completion.outlines.iter().any(|outline| !made.contains(&outline.artifact)) {
        return Err(Error::invalid("outlines", "must be of this run's own artifacts"));
    }
    Ok(())
}

fn lapsed() -> Error {
    Error::conflict("this lease is not yours, or has ended")
}
