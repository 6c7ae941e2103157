//! A team's projects at a glance.

use chrono::{Days, NaiveDate, NaiveTime, Utc};
use samebits_model::difference::Cause;
use samebits_model::history::{CauseRank, Entry, Overview, Regression, Tally};
use samebits_model::ids::TeamId;
use serde::Deserialize;
use sqlx::PgPool;
use sqlx::types::Json;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::error::{Error, Result};

const REGRESSIONS: i64 = 12;
/// How far back a failing project is searched for a check that lacked one of its causes.
const LOOK_BACK: i64 = 30;
const POINTS: u64 = 30;
const LONGEST_DAYS: u16 = 3650;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Span {
    /// How far back the trend goes, from 1 to 3650; 30 if left out.
    days: Option<u16>,
}

impl Span {
    pub fn days(&self) -> u16 {
        self.days.unwrap_or(30)
    }
}

pub async fn load(pool: &PgPool, team: TeamId, span: &Span) -> Result<Overview> {
    if !(1..=LONGEST_DAYS).contains(&span.days()) {
        return Err(Error::invalid("days", format!("must be from 1 to {LONGEST_DAYS}")));
    }
    let projects = sqlx::query_scalar!(r#"select count(*) as "count!" from projects where team_id = $1"#, team.0);
    let (regressions, more_regressions) = regressions(pool, team).await?;
    Ok(Overview {
        projects: projects.fetch_one(pool).await? as u32,
        regressions,
        more_regressions,
        trend: trend(pool, team, span.days().into()).await?,
        causes: causes(pool, team).await?,
    })
}

async fn regressions(pool: &PgPool, team: TeamId) -> Result<(Vec<Regression>, u32)> {
    let rows = sqlx::query!(
        r#"select projects.id, name, latest.entry as "latest: Json<Entry>", since.entry as "since: Json<Entry>",
                  pass.entry as "last_pass?: Json<Entry>", count(*) over () as "total!"
           from projects
           cross join lateral (
               select passes, causes, entry from history where project_id = projects.id and is_conclusive order by position desc limit 1
           ) latest
           left join lateral (
               select position, entry from history where project_id = projects.id and passes order by position desc limit 1
           ) pass on true
           left join lateral (
               select position from (
                   select position, causes from history where project_id = projects.id and is_conclusive order by position desc limit $2
               ) recent where not recent.causes @> latest.causes order by position desc limit 1
           ) lesser on true
           cross join lateral (
               select position, entry from history
               where project_id = projects.id and is_conclusive and position > greatest(pass.position, lesser.position, $4)
               order by position limit 1
           ) since
           where team_id = $1 and not latest.passes order by since.position desc limit $3"#,
        team.0,
        LOOK_BACK,
        REGRESSIONS,
        Uuid::nil()
    );
    let rows = rows.fetch_all(pool).await?;
    let more = rows.first().map_or(0, |row| row.total as usize - rows.len());
    let regressions = rows.into_iter().map(|row| Regression {
        project_id: row.id.into(),
        project: row.name,
        latest: row.latest.0,
        since: row.since.0,
        last_pass: row.last_pass.map(|entry| entry.0),
    });
    Ok((regressions.collect(), more as u32))
}

async fn trend(pool: &PgPool, team: TeamId, span: u64) -> Result<Vec<Tally>> {
    let (today, step) = (Utc::now().date_naive(), span.div_ceil(POINTS));
    let days: Vec<_> = (0..span.div_ceil(step)).rev().map(|point| today - Days::new(point * step)).collect();
    let tallies = sqlx::query!(
        r#"select count(*) filter (where verdict = 'reproducible' and is_conclusive) as "reproducible!",
                  count(*) filter (where verdict = 'nondeterministic') as "nondeterministic!", count(verdict) as "total!"
           from unnest($2::uuid[]) midnight left join projects on team_id = $1
           left join lateral (
               select verdict, is_conclusive from history where project_id = projects.id and position < midnight
               order by position desc limit 1
           ) latest on true
           group by midnight order by midnight"#,
        team.0,
        &days.iter().map(first_id_after).collect::<Vec<_>>()
    );
    let tallies = tallies.fetch_all(pool).await?.into_iter().zip(days).map(|(counts, day)| Tally {
        day,
        reproducible: counts.reproducible as u32,
        nondeterministic: counts.nondeterministic as u32,
        unknown: (counts.total - counts.reproducible - counts.nondeterministic) as u32,
    });
    Ok(tallies.collect())
}

/// An id begins with the millisecond in which it was made.
fn first_id_after(day: &NaiveDate) -> Uuid {
    let midnight = (*day + Days::new(1)).and_time(NaiveTime::MIN).and_utc();
    Uuid::from_u128((midnight.timestamp_millis() as u128) << 80)
}

async fn causes(pool: &PgPool, team: TeamId) -> Result<Vec<CauseRank>> {
    let rows = sqlx::query!(
        r#"select to_jsonb(cause) as "cause!: Json<Cause>", count(*) as "projects!",
                  count(*) filter (where cardinality(causes) = 1) as "alone!"
           from projects
           cross join lateral (
               select causes from history where project_id = projects.id and is_conclusive order by position desc limit 1
           ) latest
           cross join unnest(causes) cause
           where team_id = $1 group by cause order by 2 desc, 3 desc, cause"#,
        team.0
    );
    let rows = rows.fetch_all(pool).await?.into_iter();
    Ok(rows
        .map(|row| CauseRank { cause: row.cause.0, projects: row.projects as u32, alone: row.alone as u32 })
        .collect())
}
