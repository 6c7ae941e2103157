//! `samebits report`, `cancel` and `rerun`

use anyhow::Result;
use clap::Args;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;
use samebits_worker::client::Call;

use crate::remote::{self, Connection};
use crate::status::Status;
use crate::submit::Following;
use crate::terminal::print_line;

#[derive(Args)]
pub struct CancelOptions {
    /// The check's id or link
    #[arg(value_parser = check_id)]
    check: CheckId,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct ReportOptions {
    #[command(flatten)]
    following: Following,
    #[command(flatten)]
    target: CancelOptions,
}

pub fn report(ReportOptions { following, target }: &ReportOptions) -> Result<Status> {
    let (client, check) = (target.connection.client()?, target.check);
    let report = if following.wait {
        remote::follow(&client, check)?
    } else {
        client.get(&format!("checks/{check}")).call_for()?
    };
    following.output.report(&report)
}

pub fn cancel(CancelOptions { check, connection }: &CancelOptions) -> Result<()> {
    let report: Report = connection.client()?.post(&format!("checks/{check}/cancel")).call_for()?;
    print_line(report.summary)
}

pub fn rerun(ReportOptions { following, target }: &ReportOptions) -> Result<Status> {
    following.check()?;
    let client = target.connection.client()?;
    following.conclude(&client, &client.post(&format!("checks/{}/rerun", target.check)).call_for()?)
}

pub fn check_id(text: &str) -> Result<CheckId, &'static str> {
    text.rsplit('/').next().and_then(|id| id.parse().ok()).ok_or("this is not a check's id or link")
}
