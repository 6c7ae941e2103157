//! What Prometheus scrapes: gauges that Postgres gives alike on every server, and each server's own counters.

use std::time::Instant;

use anyhow::Context;
use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracing::Instrument;

use crate::app::App;
use crate::auth::Teams;
use crate::error::Result;

type Labels = Vec<(&'static str, String)>;

pub struct Metrics {
    pub leases: Counter,
    pub completions: Counter,
    pub failed_attempts: Counter,
    pub set_aside: Counter,
    pub blobs_dropped: Counter,
    requests: Family<Labels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            leases: Counter::default(),
            completions: Counter::default(),
            failed_attempts: Counter::default(),
            set_aside: Counter::default(),
            blobs_dropped: Counter::default(),
            requests: Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.002, 4.0, 8))),
        }
    }
}

/// Times a request, and names its route in all that it logs. The path itself may hold a lease or a sign-in link.
pub async fn observe(State(app): State<App>, request: Request, next: Next) -> Response {
    let Some(route) = request.extensions().get::<MatchedPath>().map(|path| path.as_str().to_owned()) else {
        return next.run(request).await;
    };
    let (span, clock) = (tracing::error_span!("request", method = %request.method(), route), Instant::now());
    let response = next.run(request).instrument(span.clone()).await;
    let (status, seconds) = (response.status().as_u16(), clock.elapsed().as_secs_f64());
    tracing::debug!(parent: &span, status, seconds, "answered");
    app.metrics.requests.get_or_create(&vec![("route", route), ("status", status.to_string())]).observe(seconds);
    response
}

pub async fn render(app: &App, teams: &Teams) -> Result<String> {
    let mut registry = Registry::with_prefix("samebits");
    register_queue(app, teams, &mut registry).await?;
    register_counts(app, teams, &mut registry).await?;
    // These count every team's doings.
    if teams.ids().is_none() {
        let metrics = &app.metrics;
        for (name, help, counter) in [
            ("leases", "Tasks that this server leased", &metrics.leases),
            ("completions", "Results that this server stored", &metrics.completions),
            ("setbacks", "Leases that lapsed, or ended in a worker's trouble", &metrics.failed_attempts),
            ("tasks_set_aside", "Tasks that had too many failed attempts", &metrics.set_aside),
            ("blobs_dropped", "Blobs that retention dropped", &metrics.blobs_dropped),
        ] {
            registry.register(name, help, counter.clone());
        }
        registry.register("request_seconds", "Time to answer, waits included", metrics.requests.clone());
        let busy = (app.pool.size() as usize).saturating_sub(app.pool.num_idle());
        for (name, help, value) in [
            ("waiting_workers", "Workers that wait at this server for a task", app.waiters.count()),
            ("busy_connections", "Connections to Postgres in use, of which one listens", busy),
        ] {
            registry.register(name, help, ConstGauge::new(value as i64));
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode(&mut text, &registry).context("cannot encode the metrics")?;
    Ok(text)
}

async fn register_queue(app: &App, teams: &Teams, registry: &mut Registry) -> Result<()> {
    let rows = sqlx::query!(
        r#"select toolchain as "toolchain!", array_to_string(labels, ',') as "requires!",
                  count(*) filter (where state = 'queued') as "queued!", count(*) filter (where state = 'leased') as "leased!"
           from tasks where (state = 'queued' or state = 'leased') and ($1::uuid[] is null or team_id = any($1)) group by 1, 2"#,
        teams.ids()
    );
    let [depth, running, tasks] = [(); 3].map(|()| Family::<Labels, Gauge>::default());
    let rows = rows.fetch_all(&app.pool).await?;
    for row in &rows {
        let labels = vec![("toolchain", row.toolchain.clone()), ("requires", row.requires.clone())];
        depth.get_or_create(&labels).set(row.queued);
        running.get_or_create(&labels).set(row.leased);
    }
    tasks.get_or_create(&vec![("state", "queued".into())]).set(rows.iter().map(|row| row.queued).sum());
    tasks.get_or_create(&vec![("state", "leased".into())]).set(rows.iter().map(|row| row.leased).sum());
    registry.register("queue_depth", "Tasks that wait for a worker", depth);
    registry.register("running_tasks", "Tasks that a worker holds", running);
    registry.register("tasks", "Tasks that have not ended", tasks);
    Ok(())
}

async fn register_counts(app: &App, teams: &Teams, registry: &mut Registry) -> Result<()> {
    let row = sqlx::query!(
        r#"select count(*) filter (where online_until > now() and not draining) as "online!",
                  count(*) filter (where online_until > now() and draining) as "draining!",
                  count(*) filter (where online_until <= now()) as "silent!",
                  (select count(*) from checks where ended_at is null and (team_id = any($1)) is not false) as "open!",
                  (select count(*) from deliveries left join webhooks on webhooks.id = webhook_id
                                                   left join projects on projects.id = deliveries.project_id
                   where state = 'pending' and (coalesce(webhooks.team_id, projects.team_id) = any($1)) is not false) as "pending!"
           from workers join tokens on tokens.id = token_id where (team_ids && $1) is not false"#,
        teams.ids()
    );
    let (row, workers) = (row.fetch_one(&app.pool).await?, Family::<Labels, Gauge>::default());
    for (state, count) in [("online", row.online), ("draining", row.draining), ("silent", row.silent)] {
        workers.get_or_create(&vec![("state", state.into())]).set(count);
    }
    registry.register("workers", "Workers that were seen in the last day", workers);
    for (name, help, value) in [
        ("open_checks", "Checks that have not ended", row.open),
        ("pending_deliveries", "Alerts and commit statuses that have yet to arrive", row.pending),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }
    Ok(())
}
