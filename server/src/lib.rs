//! The API, sign-in, scheduling and storage. It never parses an artifact and never runs a recipe.

mod api;
mod app;
mod attestation;
mod audit;
mod auth;
mod availability;
mod blobs;
mod checks;
mod deletion;
mod driver;
mod error;
mod extract;
mod fleet;
mod forge;
mod history;
mod inspect;
mod installation;
mod metrics;
mod notify;
mod pages;
mod paging;
pub mod postgres;
mod projects;
mod queue;
mod quota;
mod router;
mod signals;
mod signature;
mod teams;
mod vault;
mod verifications;
mod workers;
mod workload;

use std::path::Path;

use anyhow::Result;
use axum::middleware;
use samebits_model::api::Role;
use tokio::net::TcpListener;

use self::app::App;
pub use self::app::{Config, MIGRATOR};
pub use self::auth::oidc::{Grant, OidcConfig};
pub use self::blobs::audit::Audit;
pub use self::blobs::retention::Retention;
pub use self::blobs::store::Storage;
pub use self::router::openapi;

pub struct Server {
    app: App,
}

impl Server {
    /// Connects to Postgres and brings its schema up to date.
    pub async fn open(config: Config) -> Result<Self> {
        Ok(Self { app: App::open(config).await? })
    }

    /// Makes sure that the file holds a working token for all teams, and returns it.
    pub async fn keep_token(&self, file: &Path, name: &str, role: Role) -> Result<String> {
        auth::token_file::keep(&self.app, file, name, role).await
    }

    /// A link that signs one browser in as the token's holder.
    pub async fn sign_in_link(&self, token: &str) -> Result<String> {
        let token = auth::tokens::find(&self.app, token).await?;
        Ok(auth::sessions::issue_link(&self.app, token).await?.url)
    }

    /// Answers requests and looks after the queue until `stop` resolves.
    pub async fn serve(self, listener: TcpListener, stop: impl Future<Output = ()> + Send + 'static) -> Result<()> {
        let app = self.app;
        let router = router::router(app.clone()).layer(middleware::from_fn_with_state(app.clone(), metrics::observe));
        let serving = axum::serve(listener, router.into_make_service())
            .with_graceful_shutdown(app.stopping.clone().cancelled_owned());
        let stopped = async {
            stop.await;
            app.stopping.cancel();
            // A slow download must not keep the server up.
            tokio::time::sleep(std::time::Duration::from_secs(5)).await;
        };
        tokio::select! {
            served = serving => served?,
            () = stopped => {}
            () = signals::relay(&app) => {}
            () = queue::jobs::run(&app) => {}
            () = notify::dispatch::run(&app) => {}
        }
        Ok(())
    }
}

/// Reads every blob and compares it with its hash. Servers may be running meanwhile.
pub async fn audit_blobs(database_url: &str, storage: &Storage) -> Result<Audit> {
    let blobs = blobs::Blobs::open(storage, app::connect(database_url, 2).await?)?;
    anyhow::ensure!(blobs.is_in_place().await?, "this database keeps its blobs in another store");
    Ok(blobs.audit().await?)
}
