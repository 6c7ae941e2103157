//! `samebits verify-blobs`

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;

use crate::dirs;
use crate::status::Status;
use crate::storage::StoreOptions;
use crate::terminal::print_line;

#[derive(Args)]
pub struct Options {
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: String,
    /// The server's data folder [default: ~/.local/share/samebits]
    #[arg(long, env = "SAMEBITS_DATA", value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    store: StoreOptions,
}

pub fn run(options: &Options) -> Result<Status> {
    let storage = options.store.storage(&dirs::data_folder(options.data.as_deref())?);
    let audit =
        tokio::runtime::Runtime::new()?.block_on(samebits_server::audit_blobs(&options.database_url, &storage))?;
    for path in &audit.damaged {
        print_line(format_args!("damaged: {path}"))?;
    }
    print_line(format_args!("{} sound, {} damaged", audit.sound, audit.damaged.len()))?;
    Ok(if audit.damaged.is_empty() { Status::Same } else { Status::Different })
}
