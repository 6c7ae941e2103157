//! Answers 503 at once while Postgres is down, since each request would otherwise wait long for a connection.

use std::time::Duration;

use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use sqlx::{ConnectOptions, Connection};

use crate::app::App;
use crate::error::Error;

const PATIENCE: Duration = Duration::from_secs(3);
const PAUSE: Duration = Duration::from_millis(250);

/// Returns when Postgres takes a connection. It is called once the one that listens has been lost.
pub async fn wait_for_database(app: &App) {
    loop {
        if let Ok(Ok(connection)) = tokio::time::timeout(PATIENCE, app.pool.connect_options().connect()).await {
            let _ = connection.close().await;
            app.is_database_down.send_replace(false);
            return;
        }
        app.is_database_down.send_replace(true);
        tokio::time::sleep(PAUSE).await;
    }
}

pub async fn refuse_while_down(State(app): State<App>, request: Request, next: Next) -> Response {
    let path = request.uri().path();
    if path == "/healthz" || path.starts_with("/static/") {
        return next.run(request).await;
    }
    let mut is_down = app.is_database_down.subscribe();
    tokio::select! {
        biased;
        () = async { drop(is_down.wait_for(|is_down| *is_down).await) } => Error::database_down().into_response(),
        response = next.run(request) => response,
    }
}
