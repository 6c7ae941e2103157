//! `samebits diff`

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use samebits_analysis::{Content, File};
use samebits_model::SCHEMA_VERSION;
use samebits_model::text::escape;
use samebits_worker::helper::map_file;

use crate::status::Status;
use crate::terminal::{differences, print_json};

#[derive(Args)]
pub struct Options {
    a: PathBuf,
    b: PathBuf,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    /// Show every difference
    #[arg(long, short)]
    verbose: bool,
}

pub fn run(options: &Options) -> Result<Status> {
    let (a, b) = (map_file(&options.a)?, map_file(&options.b)?);
    let path = escape(options.a.file_name().unwrap_or_default().as_bytes());
    let file = |bytes| [File { path: &path, content: Content::Regular { bytes, executable: false } }];
    let comparison = samebits_analysis::compare(&file(&a), &file(&b), &[]);
    let identical = a[..] == b[..];
    if options.json {
        print_json(&serde_json::json!({
            "schema_version": SCHEMA_VERSION,
            "identical": identical,
            "differences": comparison.differences,
            "notes": comparison.notes,
        }))?;
    } else {
        differences::write(&mut anstream::stdout(), &comparison.differences, &[], options.verbose)?;
    }
    Ok(if identical { Status::Same } else { Status::Different })
}
