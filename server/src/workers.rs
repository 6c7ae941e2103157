//! The workers that have joined, and which of them are online.

use std::cmp::Ordering;

use axum::http::StatusCode;
use samebits_model::api::{Page, Worker};
use samebits_model::ids::{TeamId, WorkerId};
use samebits_model::machine::Machine;
use samebits_model::protocol::{self, Registration};
use samebits_model::recipe::check_name;
use sqlx::PgPool;
use sqlx::types::Json;

use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::signals::Signal;

/// `version` is the worker's version of samebits.
pub fn check_protocol(protocol: i64, version: &str) -> Result<()> {
    let ours = env!("CARGO_PKG_VERSION");
    let (age, remedy) = match protocol.cmp(&protocol::VERSION.into()) {
        Ordering::Equal => return Ok(()),
        Ordering::Less => ("old", "upgrade the worker"),
        Ordering::Greater => ("new", "upgrade the servers first"),
    };
    let detail = format!(
        "this worker (samebits {version}, protocol {protocol}) is too {age} for the server (samebits {ours}, protocol {}); {remedy}",
        protocol::VERSION
    );
    Err(Error::new(StatusCode::UPGRADE_REQUIRED, detail))
}

pub async fn register(app: &App, caller: &Caller, registration: &Registration) -> Result<WorkerId> {
    check_name(&registration.name).map_err(|message| Error::invalid("name", message))?;
    check_name(&registration.machine.host).map_err(|message| Error::invalid("machine.host", message))?;
    let slots = i32::try_from(registration.slots).map_err(|_| Error::invalid("slots", "is too large"))?;
    let id = WorkerId::generate();
    sqlx::query!(
        "insert into workers (id, token_id, name, version, analysis, slots, machine, online_until, protocol)
         values ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8), $9)",
        id.0,
        caller.token.0,
        registration.name,
        registration.version,
        registration.analysis,
        slots,
        Json(&registration.machine) as _,
        app.lease_seconds(),
        i64::from(registration.protocol)
    )
    .execute(&app.pool)
    .await?;
    tracing::info!(worker = %id, name = registration.name, host = registration.machine.host, "a worker joined");
    Ok(id)
}

/// Notes that the caller's worker is alive, and returns what it said of itself.
pub async fn touch(app: &App, caller: &Caller, worker: WorkerId) -> Result<Machine> {
    // A worker that asks many times a second need not be written down each time.
    let row = sqlx::query!(
        r#"with seen as (
               update workers set last_seen_at = now(), reported_lost = false, online_until = now() + make_interval(secs => $3)
               where id = $1 and token_id = $2 and last_seen_at < now() - make_interval(secs => $3::float8 / 10)
           )
           select machine as "machine: Json<Machine>", protocol, version from workers where id = $1 and token_id = $2"#,
        worker.0,
        caller.token.0,
        app.lease_seconds()
    );
    let row = row.fetch_optional(&app.pool).await?.ok_or_else(|| Error::not_found("worker"))?;
    // The servers may have been upgraded since it joined.
    check_protocol(row.protocol, &row.version)?;
    Ok(row.machine.0)
}

/// The caller's worker is about to leave, and drains first.
pub async fn take_notice(pool: &PgPool, caller: &Caller, worker: WorkerId) -> Result<()> {
    let noted =
        sqlx::query!("update workers set draining = true where id = $1 and token_id = $2", worker.0, caller.token.0);
    if noted.execute(pool).await?.rows_affected() == 0 { Err(Error::not_found("worker")) } else { Ok(()) }
}

/// A lease that it still holds, perhaps without knowing, lapses at once.
pub async fn leave(pool: &PgPool, caller: &Caller, worker: WorkerId) -> Result<()> {
    let left = sqlx::query!(
        "with gone as (delete from workers where id = $1 and token_id = $2 returning id), lapsed as (
             update tasks set lease_expires_at = 'epoch' from gone where worker_id = gone.id and state = 'leased'
         )
         select id from gone",
        worker.0,
        caller.token.0
    );
    left.fetch_optional(pool).await?.map(drop).ok_or_else(|| Error::not_found("worker"))
}

/// Stops giving a worker tasks, or starts again. That touches every team that it serves, so all must be the admin's.
pub async fn set_draining(pool: &PgPool, admin: &Caller, worker: WorkerId, draining: bool) -> Result<()> {
    let mut transaction = pool.begin().await?;
    let served = sqlx::query_scalar!(
        "update workers set draining = $2 from tokens where workers.id = $1 and tokens.id = token_id returning team_ids",
        worker.0,
        draining
    );
    let served = served.fetch_optional(&mut *transaction).await?;
    let served = served.filter(|teams| teams.as_ref().is_none_or(|ids| ids.iter().any(|id| admin.sees(TeamId(*id)))));
    let serves_only_ours = match served.ok_or_else(|| Error::not_found("worker"))? {
        Some(ids) => ids.into_iter().all(|id| admin.teams.includes(TeamId(id))),
        None => admin.teams.ids().is_none(),
    };
    if !serves_only_ours {
        return Err(Error::forbidden("this worker serves other teams too, so it takes an admin of them all"));
    }
    if !draining {
        Signal::WorkerResumed.send(&mut transaction).await?;
    }
    Ok(transaction.commit().await?)
}

pub async fn list(pool: &PgPool, team: TeamId, paging: &Paging) -> Result<Page<Worker>> {
    let rows = sqlx::query!(
        r#"select workers.id, workers.name, version, slots, draining, last_seen_at, machine as "machine: Json<Machine>",
                  online_until > now() and revoked_at is null as "online!",
                  (select count(*) from tasks where worker_id = workers.id and state = 'leased') as "busy!"
           from workers join tokens on tokens.id = token_id
           where (team_ids is null or $1 = any(team_ids)) and workers.id < $2 order by workers.id desc limit $3"#,
        team.0,
        paging.before_id()?,
        paging.rows()
    );
    let workers = rows.fetch_all(pool).await?.into_iter().map(|row| Worker {
        id: row.id.into(),
        name: row.name,
        version: row.version,
        online: row.online,
        draining: row.draining,
        last_seen_at: row.last_seen_at,
        slots: row.slots as u32,
        busy: row.busy as u32,
        machine: row.machine.0,
    });
    Ok(paging.page(workers.collect(), |worker| worker.id.to_string()))
}
