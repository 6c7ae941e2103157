//! `samebits compare`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Args;
use samebits_model::api::{Accepted, ComparisonReport, NewComparison};
use samebits_model::report::State;
use samebits_worker::client::Call;

use crate::remote::{Connection, upload};
use crate::status::Status;
use crate::terminal::{differences, print_json, print_line, progress};

#[derive(Args)]
pub struct Options {
    a: PathBuf,
    b: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(Options { a, b, json, connection }: &Options) -> Result<Status> {
    ensure!(
        !a.is_dir() && !b.is_dir(),
        "a server compares two files; pack folders into archives, or use `samebits diff`"
    );
    let client = connection.client()?;
    let name =
        a.file_name().map(|name| name.to_string_lossy().replace(char::is_control, "?").chars().take(100).collect());
    let accepted: Accepted = client
        .post("comparisons")
        .json(&NewComparison { a: upload(&client, a)?, b: upload(&client, b)?, name })
        .call_for()?;
    let report = loop {
        let report: ComparisonReport = client.get(&format!("comparisons/{}?wait=20", accepted.id)).call_for()?;
        if report.state.has_ended() {
            break report;
        }
        progress(format_args!("{} {}", report.url, report.summary));
    };
    ensure!(report.state == State::Finished, "{}", report.summary);
    if *json {
        print_json(&report)?;
    } else {
        print_line(&report.summary)?;
        differences::write(&mut anstream::stdout(), &report.differences, &[], false)?;
        print_line(format_args!("\n{}", report.url))?;
    }
    Ok(if report.identical { Status::Same } else { Status::Different })
}
