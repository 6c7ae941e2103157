//! The workers that have joined, and which of them are online.

use samebits_model::api::{Page, Worker};
use samebits_model::ids::{TeamId, WorkerId};
use samebits_model::machine::Machine;
use samebits_model::protocol::{self, Registration};
use samebits_model::recipe::check_name;
use sqlx::types::Json;
use sqlx::{PgExecutor, PgPool};

use crate::app::App;
use crate::auth::Caller;
use crate::error::{Error, Result};
use crate::paging::Paging;
use crate::signals::Signal;

pub async fn register(app: &App, caller: &Caller, registration: &Registration) -> Result<WorkerId> {
    if registration.protocol != protocol::VERSION {
        let (theirs, ours) = (&registration.version, env!("CARGO_PKG_VERSION"));
        return Err(Error::invalid(
            "protocol",
            format!("a worker of version {theirs} cannot work for this server; install {ours}"),
        ));
    }
    check_name(&registration.name).map_err(|message| Error::invalid("name", message))?;
    check_name(&registration.machine.host).map_err(|message| Error::invalid("machine.host", message))?;
    let slots = i32::try_from(registration.slots).map_err(|_| Error::invalid("slots", "is too large"))?;
    let id = WorkerId::generate();
    sqlx::query!(
        "insert into workers (id, token_id, name, version, analysis, slots, machine, online_until)
         values ($1, $2, $3, $4, $5, $6, $7, now() + make_interval(secs => $8))",
        id.0,
        caller.token.0,
        registration.name,
        registration.version,
        registration.analysis,
        slots,
        Json(&registration.machine) as _,
        app.lease_seconds()
    )
    .execute(&app.pool)
    .await?;
    Ok(id)
}

/// Notes that the caller's worker is alive, and returns what it said of itself.
pub async fn touch(app: &App, caller: &Caller, worker: WorkerId) -> Result<Machine> {
    let machine = sqlx::query_scalar!(
        r#"update workers set last_seen_at = now(), reported_lost = false, online_until = now() + make_interval(secs => $3)
           where id = $1 and token_id = $2 returning machine as "machine: Json<Machine>""#,
        worker.0,
        caller.token.0,
        app.lease_seconds()
    );
    Ok(machine.fetch_optional(&app.pool).await?.ok_or_else(|| Error::not_found("worker"))?.0)
}

pub async fn leave(pool: &PgPool, caller: &Caller, worker: WorkerId) -> Result<()> {
    let left = sqlx::query!("delete from workers where id = $1 and token_id = $2", worker.0, caller.token.0)
        .execute(pool)
        .await?;
    if left.rows_affected() == 0 { Err(Error::not_found("worker")) } else { Ok(()) }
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
        Signal::TaskQueued.send(&mut transaction).await?;
    }
    Ok(transaction.commit().await?)
}

/// The online workers that serve a team.
pub async fn fleet(executor: impl PgExecutor<'_>, team: TeamId) -> Result<Vec<Machine>> {
    let machines = sqlx::query_scalar!(
        r#"select distinct machine as "machine: Json<Machine>" from workers join tokens on tokens.id = token_id
           where online_until > now() and not draining and revoked_at is null and (team_ids is null or $1 = any(team_ids))"#,
        team.0
    );
    Ok(machines.fetch_all(executor).await?.into_iter().map(|machine| machine.0).collect())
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
