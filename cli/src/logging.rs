//! The program's own log, on standard error.

use std::env;

use anyhow::{Result, bail};
use tracing::Level;
use tracing::subscriber::set_global_default;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;

pub fn start() -> Result<()> {
    let level = env::var("SAMEBITS_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(Level::INFO);
    let filter = Targets::new().with_default(Level::WARN).with_target("samebits", level);
    let subscriber = tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(std::io::stderr);
    match env::var("SAMEBITS_LOG_FORMAT").as_deref().unwrap_or_default() {
        "" | "text" => set_global_default(subscriber.finish().with(filter))?,
        "json" => {
            set_global_default(subscriber.json().flatten_event(true).with_span_list(false).finish().with(filter))?
        }
        other => bail!("SAMEBITS_LOG_FORMAT is {other:?}, and must be `text` or `json`"),
    }
    Ok(())
}
