//! A team's use of CPU time in each month, and its limit.

use chrono::{Months, Utc};
use samebits_model::api::{MonthlyUse, Quota, Usage};
use samebits_model::audit::AuditAction;
use samebits_model::ids::TeamId;
use sqlx::{PgConnection, PgPool};

use crate::audit::Actor;
use crate::checks::Check;
use crate::error::{Error, Result};

pub async fn set(pool: &PgPool, team: TeamId, quota: &Quota, by: Actor<'_>) -> Result<()> {
    if quota.monthly_cpu_hours.is_some_and(|hours| hours < 0.0) {
        return Err(Error::invalid("monthly_cpu_hours", "must be 0 or more, or null for no limit"));
    }
    let mut transaction = pool.begin().await?;
    sqlx::query!("update teams set monthly_cpu_hours = $2 where id = $1", team.0, quota.monthly_cpu_hours)
        .execute(&mut *transaction)
        .await?;
    let subject = quota.monthly_cpu_hours.map_or("No limit".into(), |hours| format!("{hours} CPU hours a month"));
    by.record(&mut transaction, team, AuditAction::SetQuota, &subject).await?;
    Ok(transaction.commit().await?)
}

pub async fn usage(pool: &PgPool, team: TeamId) -> Result<Usage> {
    let quota = sqlx::query_scalar!("select monthly_cpu_hours from teams where id = $1", team.0);
    let months = sqlx::query_as!(
        MonthlyUse,
        r#"select month as "month!", coalesce(seconds, 0) / 3600 as "cpu_hours!" from (
               select (date_trunc('month', now() at time zone 'UTC') - make_interval(months => ago))::date as month from generate_series(0, 11) ago
           ) months left join (select * from cpu_use where team_id = $1) used using (month) order by month desc"#,
        team.0
    );
    Ok(Usage { monthly_cpu_hours: quota.fetch_one(pool).await?, months: months.fetch_all(pool).await? })
}

/// For a check that is ending.
pub async fn charge(transaction: &mut PgConnection, check: Check) -> Result<()> {
    let charged = sqlx::query!(
        "insert into cpu_use select $1, date_trunc('month', now() at time zone 'UTC'), sum((result ->> 'cpu_seconds')::float8) as seconds
         from tasks where check_id = $2 having sum((result ->> 'cpu_seconds')::float8) > 0
         on conflict (team_id, month) do update set seconds = cpu_use.seconds + excluded.seconds",
        check.team.0,
        check.id.0
    );
    Ok(charged.execute(transaction).await.map(drop)?)
}

pub async fn refuse_if_used_up(transaction: &mut PgConnection, team: TeamId) -> Result<()> {
    let used_up = sqlx::query!(
        r#"select monthly_cpu_hours as "hours!", this_month as "month!" from teams, date_trunc('month', now(), 'UTC') this_month
           where id = $1 and monthly_cpu_hours * 3600 <= coalesce(
               (select seconds from cpu_use where team_id = $1 and month = (this_month at time zone 'UTC')::date), 0
           )"#,
        team.0
    );
    let Some(quota) = used_up.fetch_optional(transaction).await? else { return Ok(()) };
    let next_month = quota.month + Months::new(1);
    Err(Error::TooBusy {
        detail: format!(
            "the team has used its {} CPU hours for this month; ask for more, or wait until {}",
            quota.hours,
            next_month.date_naive()
        ),
        retry_after: (next_month - Utc::now()).to_std().unwrap_or_default(),
    })
}
