//! What every server does between requests. Each job is safe to run on several servers at once.

use std::time::Duration;

use samebits_model::report::State;

use crate::app::App;
use crate::checks::{Check, drive};
use crate::error::Result;
use crate::notify::events;
use crate::projects::schedule;
use crate::queue::lease;

const INTERVAL: Duration = Duration::from_secs(1);

pub async fn run(app: &App) {
    loop {
        tokio::time::sleep(INTERVAL).await;
        let outcomes = [
            reclaim_lapsed(app).await,
            replace_stranded(app).await,
            give_up_stalled(app).await,
            schedule::start_due(app).await,
            events::report_lost_workers(app).await,
            forget_the_old(app).await,
        ];
        for error in outcomes.into_iter().filter_map(Result::err) {
            tracing::warn!("upkeep failed: {error}");
        }
    }
}

/// Workers cannot renew while no server is up, so a server that starts gives them time to.
pub async fn pardon_outage(app: &App) -> Result<()> {
    sqlx::query!(
        "with holders as (update tasks set lease_expires_at = now() + make_interval(secs => $1) where state = 'leased' and lease_expires_at < now())
         update workers set online_until = now() + make_interval(secs => $1)
         where online_until < now() and online_until >= (select max(last_seen_at) from workers) and not reported_lost",
        app.lease_seconds()
    )
    .execute(&app.pool)
    .await?;
    Ok(())
}

async fn reclaim_lapsed(app: &App) -> Result<()> {
    let lapsed = sqlx::query!(
        "select id, check_id, team_id from tasks where state = 'leased' and lease_expires_at < now() limit 500"
    );
    for task in lapsed.fetch_all(&app.pool).await? {
        let check = Check { id: task.check_id.into(), team: task.team_id.into() };
        let mut transaction = app.pool.begin().await?;
        drive::lock(&mut transaction, check).await?;
        let host = sqlx::query_scalar!(
            r#"select machine ->> 'host' as "host!" from tasks where id = $1 and lease_expires_at < now() for no key update"#,
            task.id
        );
        if let Some(host) = host.fetch_optional(&mut *transaction).await? {
            lease::requeue(
                app,
                &mut transaction,
                check,
                task.id.into(),
                Some(&format!("the worker on {host} fell silent")),
            )
            .await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}

/// Has the inquiry place anew the runs whose hosts have left, where another host could take them.
async fn replace_stranded(app: &App) -> Result<()> {
    let stranded = sqlx::query!(
        "select check_id, team_id from tasks
         where state = 'queued' and hosts <> '{}' and (
             select not bool_or(workers.machine ->> 'host' = any(hosts)) from workers join tokens on tokens.id = token_id
             where online_until > now() and not draining and revoked_at is null and (team_ids is null or team_id = any(team_ids))
               and workers.machine -> 'labels' ?& labels and ((workers.machine -> 'network')::boolean or not network)
         )
         group by check_id, team_id order by random() limit 100"
    );
    for row in stranded.fetch_all(&app.pool).await? {
        let check = Check { id: row.check_id.into(), team: row.team_id.into() };
        let mut transaction = app.pool.begin().await?;
        if drive::lock(&mut transaction, check).await? {
            drive::advance(app, &mut transaction, check).await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}

/// Or a misspelt label would hold its team's place in the queue, and its project's schedule, for ever.
async fn give_up_stalled(app: &App) -> Result<()> {
    let stalled = sqlx::query!(
        "select id, team_id from checks where ended_at is null and created_at < now() - interval '2 days'
           and not exists (select from tasks where check_id = checks.id and (state = 'leased' or ended_at > now() - interval '2 days'))
         limit 100"
    );
    for row in stalled.fetch_all(&app.pool).await? {
        let (check, mut transaction) = (Check { id: row.id.into(), team: row.team_id.into() }, app.pool.begin().await?);
        if drive::lock(&mut transaction, check).await? {
            drive::abandon(app, &mut transaction, check, State::Errored, "No worker took its tasks for two days.")
                .await?;
        }
        transaction.commit().await?;
    }
    Ok(())
}

async fn forget_the_old(app: &App) -> Result<()> {
    sqlx::query!(
        "with expired as (delete from sessions where expires_at < now()),
              receipts as (delete from hook_receipts where received_at < now() - interval '30 days')
         delete from workers where online_until < now() - interval '1 day'"
    )
    .execute(&app.pool)
    .await?;
    Ok(())
}
