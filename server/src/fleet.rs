//! The machines that can be given tasks.

use samebits_model::ids::{CheckId, TeamId};
use samebits_model::limits;
use samebits_model::machine::Machine;
use samebits_model::task::Needs;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::error::Result;

/// Workers that differ only in their host.
struct Kind {
    hosts: Vec<String>,
    machine: Json<Machine>,
}

/// What one check needs to know, which does not grow with the fleet.
///
/// Of each kind of available worker: the hosts that the check has used or waits for, and enough others for all its runs.
/// Those follow the check's own place on a ring of hashes, so they are the same each time and differ between checks.
pub async fn for_check(executor: impl PgExecutor<'_>, team: TeamId, check: CheckId) -> Result<Vec<Machine>> {
    let kinds = sqlx::query_as!(
        Kind,
        r#"with recursive kinds as (
               (select kind from workers order by kind limit 1)
               union all
               select (select kind from workers where kind > kinds.kind order by kind limit 1) from kinds where kind is not null
           ), wanted as (
               select md5(id::text)::uuid as start, $3 + least(planned_runs, $4) as count from checks where id = $1
           ), known as (
               select distinct unnest(case when state = 'queued' then hosts else array[machine ->> 'host'] end) as host
               from tasks where check_id = $1
           ), chosen as (
               select kind, host from kinds, wanted, lateral (
                   (select distinct on (ring) host from available_workers where kind = kinds.kind and ring >= start order by ring)
                   union all
                   (select distinct on (ring) host from available_workers where kind = kinds.kind and ring < start order by ring)
                   limit count
               ) sample
               where (select team_ids is null or $2 = any(team_ids) from available_workers where kind = kinds.kind order by ring limit 1)
               union
               select kind, host from known, lateral (
                   select distinct kind from available_workers where host = known.host and (team_ids is null or $2 = any(team_ids))
               ) there
           )
           select array_agg(host order by host) as "hosts!",
                  (select machine from workers where kind = chosen.kind order by ring limit 1) as "machine!: Json<Machine>"
           from chosen group by kind order by kind"#,
        check.0,
        team.0,
        limits::HOSTS as i32,
        limits::RUNS as i32
    );
    Ok(machines(kinds.fetch_all(executor).await?))
}

/// Every available machine that serves a team. For one check, [`for_check`] is enough and costs less.
pub async fn for_team(executor: impl PgExecutor<'_>, team: TeamId) -> Result<Vec<Machine>> {
    let kinds = sqlx::query_as!(
        Kind,
        r#"select array_agg(distinct host) as "hosts!",
                  (select machine from workers where kind = available_workers.kind order by ring limit 1) as "machine!: Json<Machine>"
           from available_workers where team_ids is null or $1 = any(team_ids) group by kind"#,
        team.0
    );
    Ok(machines(kinds.fetch_all(executor).await?))
}

/// Why a queued task has not begun.
pub fn awaited(needs: &Needs, fleet: &[Machine]) -> String {
    needs.unmet_by(fleet).unwrap_or_else(|| "a free slot on a worker".into())
}

fn machines(kinds: Vec<Kind>) -> Vec<Machine> {
    let each = |Kind { hosts, machine }| hosts.into_iter().map(move |host| Machine { host, ..machine.0.clone() });
    kinds.into_iter().flat_map(each).collect()
}
