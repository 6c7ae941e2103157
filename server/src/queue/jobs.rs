//! What every server does between requests. Each job is safe to run on several servers at once.

use std::time::Duration;

use samebits_model::report::State;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{lease, lease_clock};
use crate::app::App;
use crate::blobs::retention;
use crate::checks::Check;
use crate::driver::schedule;
use crate::driver::{self};
use crate::error::Result;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_secs(60);

/// No job waits for another.
pub async fn run(app: &App) {
    tokio::join!(
        repeat("lease clock", SECOND, MINUTE / 4, || lease_clock::tick(app)),
        repeat("reclaim leases", SECOND, MINUTE, || reclaim_lapsed(app)),
        repeat("catch up", SECOND, MINUTE, || catch_up(app)),
        repeat("place stranded runs", SECOND * 2, MINUTE, || replace_stranded(app)),
        repeat("start scheduled checks", SECOND, MINUTE, || schedule::start_due(app)),
        repeat("give up stalled checks", MINUTE, MINUTE, || give_up_stalled(app)),
        repeat("forget the old", MINUTE, MINUTE, || forget_the_old(app)),
        repeat("clean up blobs", app.config.retention.interval, MINUTE * 60, || retention::clean_up(app)),
    );
}

/// `patience` frees a job from a connection whose other end has vanished.
async fn repeat<F: Future<Output = Result<()>>>(job: &str, pause: Duration, patience: Duration, work: impl Fn() -> F) {
    loop {
        match tokio::time::timeout(patience, work()).await {
            Ok(Ok(())) => {}
            Ok(Err(error)) => tracing::warn!(job, %error, "a background job failed"),
            Err(_) => tracing::warn!(job, "a background job took too long"),
        }
        tokio::time::sleep(pause).await;
    }
}

enum Action {
    Reclaim(Uuid),
    Advance,
    GiveUp,
}

/// One check's trouble must not keep the others waiting, so it is only logged.
async fn act_on_check(app: &App, id: Uuid, team: Uuid, how: Action) -> Result<()> {
    let (check, mut transaction) = (Check { id: id.into(), team: team.into() }, app.pool.begin().await?);
    if !driver::lock(&mut transaction, check).await? {
        return Ok(());
    }
    let done = match how {
        Action::Reclaim(task) => reclaim(app, &mut transaction, check, task).await,
        Action::Advance => driver::advance(app, &mut transaction, check).await,
        Action::GiveUp => {
            driver::abandon(app, &mut transaction, check, State::Errored, "No worker took its tasks for two days.")
                .await
        }
    };
    match done {
        Ok(()) => transaction.commit().await?,
        Err(error) => tracing::warn!(check = %check.id, %error, "cannot move a check on"),
    }
    Ok(())
}

async fn reclaim_lapsed(app: &App) -> Result<()> {
    let lapsed = sqlx::query!(
        "select id, check_id, team_id from tasks
         where state = 'leased' and lease_expires_at < (select beat_at from installation) order by random() limit 500"
    );
    for task in lapsed.fetch_all(&app.pool).await? {
        act_on_check(app, task.check_id, task.team_id, Action::Reclaim(task.id)).await?;
    }
    Ok(())
}

async fn reclaim(app: &App, connection: &mut PgConnection, check: Check, task: Uuid) -> Result<()> {
    let holder = sqlx::query!(
        r#"select machine ->> 'host' as "host!", not exists (select from workers where id = worker_id) as "has_left!"
           from tasks where id = $1 and lease_expires_at < (select beat_at from installation) for no key update"#,
        task
    );
    let Some(holder) = holder.fetch_optional(&mut *connection).await? else { return Ok(()) };
    let trouble = (!holder.has_left).then(|| format!("the worker on {} fell silent", holder.host));
    lease::requeue(app, connection, check, task.into(), trouble.as_deref()).await
}

async fn catch_up(app: &App) -> Result<()> {
    let behind =
        sqlx::query!("select id, team_id from checks where catch_up_at < now() order by catch_up_at limit 100");
    for check in behind.fetch_all(&app.pool).await? {
        act_on_check(app, check.id, check.team_id, Action::Advance).await?;
    }
    Ok(())
}

/// Has the planner place anew the runs whose hosts have left, where another host could take them.
async fn replace_stranded(app: &App) -> Result<()> {
    let stranded =
        sqlx::query!(r#"select id as "id!", team_id as "team!" from stranded_checks() order by random() limit 100"#);
    for check in stranded.fetch_all(&app.pool).await? {
        act_on_check(app, check.id, check.team, Action::Advance).await?;
    }
    Ok(())
}

/// Or a misspelt label would hold its team's place in the queue, and its project's schedule, for ever.
async fn give_up_stalled(app: &App) -> Result<()> {
    let stalled = sqlx::query!(
        "select id, team_id from checks where ended_at is null and created_at < now() - interval '2 days'
           and not exists (select from tasks where check_id = checks.id and (state = 'leased' or ended_at > now() - interval '2 days'))
         limit 1000"
    );
    for check in stalled.fetch_all(&app.pool).await? {
        act_on_check(app, check.id, check.team_id, Action::GiveUp).await?;
    }
    Ok(())
}

async fn forget_the_old(app: &App) -> Result<()> {
    app.rate_limiter.forget_idle();
    sqlx::query!("delete from tokens where kind <> 'issued' and expires_at < now()").execute(&app.pool).await?;
    sqlx::query!(
        "with expired as (delete from sessions where expires_at < now()),
              sent as (delete from deliveries where is_orphan and state <> 'pending'),
              receipts as (delete from hook_receipts where received_at < now() - interval '30 days')
         delete from workers where online_until < (select beat_at from installation) - interval '1 day'"
    )
    .execute(&app.pool)
    .await?;
    Ok(())
}
