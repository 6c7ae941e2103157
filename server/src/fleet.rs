//! The part of the fleet that one check needs to know of, which does not grow with the fleet.

use samebits_model::limits;
use samebits_model::machine::Machine;
use sqlx::PgExecutor;
use sqlx::types::Json;

use crate::checks::Check;
use crate::error::Result;

/// Of each kind of available worker: the hosts that the check has used or waits for, and enough others for all its runs.
/// Those follow the check's own place on a ring of hashes, so they are the same each time and differ between checks.
pub async fn for_check(executor: impl PgExecutor<'_>, check: Check) -> Result<Vec<Machine>> {
    let kinds = sqlx::query!(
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
        check.id.0,
        check.team.0,
        limits::HOSTS as i32,
        limits::RUNS as i32
    );
    let machines = kinds
        .fetch_all(executor)
        .await?
        .into_iter()
        .flat_map(|kind| kind.hosts.into_iter().map(move |host| Machine { host, ..kind.machine.0.clone() }));
    Ok(machines.collect())
}
