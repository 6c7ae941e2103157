//! The clock by which leases lapse and workers count as lost.

use crate::app::App;
use crate::error::Result;
use crate::notify::events;
use crate::signals::Signal;

/// Servers beat every second, so a longer gap means that none was up, or that Postgres was not.
const OUTAGE_SECONDS: f64 = 2.5;

pub async fn tick(app: &App) -> Result<()> {
    let mut transaction = app.pool.begin().await?;
    let last = sqlx::query!(
        r#"select beat_at, beat_at < now() - make_interval(secs => $1) as "was_out!" from installation for update skip locked"#,
        OUTAGE_SECONDS
    );
    let Some(last) = last.fetch_optional(&mut *transaction).await? else { return Ok(()) };
    if last.was_out {
        // Nobody could renew, so the outage does not count against what was alive when it began.
        sqlx::query!(
            "with leases as (
                 update tasks set lease_expires_at = least(lease_expires_at + (now() - $1), now() + make_interval(secs => $2))
                 where id in (select id from tasks where state = 'leased' and lease_expires_at >= $1 for no key update skip locked)
             )
             update workers set online_until = least(online_until + (now() - $1), now() + make_interval(secs => $2))
             where id in (select id from workers where online_until >= $1 for no key update skip locked)",
            last.beat_at,
            app.lease_seconds()
        )
        .execute(&mut *transaction)
        .await?;
    }
    // Shares are counted here, because a count that each claim kept would have a team's claims wait for each other.
    sqlx::query!(
        "with counted as (select team_id, count(*) from tasks where state = 'leased' group by team_id), shares as (
             update teams set held_tasks = coalesce(count, 0) from teams everyone left join counted on team_id = everyone.id
             where everyone.id = teams.id and teams.held_tasks <> coalesce(count, 0)
         )
         update installation set beat_at = now()"
    )
    .execute(&mut *transaction)
    .await?;
    Signal::Beat.send(&mut transaction).await?;
    transaction.commit().await?;
    events::report_lost_workers(app).await
}
