//! Where a server keeps blobs and for how long.

use std::path::Path;
use std::time::Duration;

use clap::Args;
use samebits_model::limits::GIB;
use samebits_server::{Retention, Storage};
use url::Url;

#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct StoreOptions {
    /// Keep blobs in s3://BUCKET or s3://BUCKET/PREFIX, as the AWS_ variables say [default: the folder DIR/blobs]
    #[arg(long, env = "SAMEBITS_BUCKET", value_name = "URL", value_parser = bucket)]
    bucket: Option<Url>,
    /// With no credentials in the AWS_ variables, reach the bucket with this machine's own cloud role
    #[arg(long, env = "SAMEBITS_MACHINE_ROLE", requires = "bucket")]
    machine_role: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Storage")]
pub struct RetentionOptions {
    /// Drop a source, an artifact or a log this long after a check last used it
    #[arg(long, env = "SAMEBITS_KEEP_DAYS", value_name = "N", default_value_t = 90, value_parser = clap::value_parser!(u64).range(0..=36_500))]
    keep_days: u64,
    /// Drop a team's least recently used blobs while it has more than this [default: no limit]
    #[arg(long, env = "SAMEBITS_KEEP_GIB", value_name = "GIB", value_parser = gibibytes)]
    keep_gib: Option<u64>,
    /// Delete a check this long after it ended [default: never]
    #[arg(long, env = "SAMEBITS_KEEP_CHECKS_DAYS", value_name = "N", value_parser = clap::value_parser!(u64).range(1..=36_500))]
    keep_checks_days: Option<u64>,
    /// How often to look for blobs to drop
    #[arg(long, env = "SAMEBITS_CLEAN_SECONDS", value_name = "N", default_value_t = 600, value_parser = clap::value_parser!(u64).range(1..=604_800))]
    clean_seconds: u64,
    /// How long a dropped blob's bytes stay in the store; a backup must take less
    #[arg(long, env = "SAMEBITS_REMOVAL_HOURS", value_name = "N", default_value_t = 6, value_parser = clap::value_parser!(u64).range(0..=8760))]
    removal_hours: u64,
}

impl StoreOptions {
    pub fn storage(&self, data: &Path) -> Storage {
        match self.bucket.clone() {
            Some(url) => Storage::Bucket { url, may_use_machine_role: self.machine_role },
            None => Storage::Folder(data.join("blobs")),
        }
    }
}

impl RetentionOptions {
    pub fn retention(&self) -> Retention {
        Retention {
            age: Duration::from_hours(24 * self.keep_days),
            bytes_per_team: self.keep_gib,
            check_age: self.keep_checks_days.map(|days| Duration::from_hours(24 * days)),
            interval: Duration::from_secs(self.clean_seconds),
            removal_delay: Duration::from_hours(self.removal_hours),
        }
    }
}

fn bucket(text: &str) -> Result<Url, &'static str> {
    Url::parse(text).ok().filter(|url| url.scheme() == "s3" && url.has_host()).ok_or("it must begin with s3://BUCKET")
}

/// In bytes.
pub fn gibibytes(text: &str) -> Result<u64, &'static str> {
    let count = text.parse::<f64>().ok().filter(|count| (0.0..1e9).contains(count));
    count.map(|count| (count * GIB as f64) as u64).ok_or("it must be a number of GiB, such as 20 or 0.5")
}
