//! `samebits report`, `cancel` and `rerun`

use anyhow::Result;
use clap::Args;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;
use samebits_worker::client::Call;

use crate::remote::{self, Connection};
use crate::status::Status;
use crate::submit::WaitArgs;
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
    wait_args: WaitArgs,
    #[command(flatten)]
    target: CancelOptions,
}

pub fn report(ReportOptions { wait_args, target }: &ReportOptions) -> Result<Status> {
    let (client, check) = (target.connection.client()?, target.check);
    let report = if wait_args.wait {
        remote::follow(&client, check)?
    } else {
        client.get(&format!("checks/{check}")).call_for()?
    };
    wait_args.output.report(&report)
}

pub fn cancel(CancelOptions { check, connection }: &CancelOptions) -> Result<()> {
    let report: Report = connection.client()?.post(&format!("checks/{check}/cancel")).call_for()?;
    print_line(report.summary)
}

pub fn rerun(ReportOptions { wait_args, target }: &ReportOptions) -> Result<Status> {
    wait_args.check()?;
    let client = target.connection.client()?;
    wait_args.conclude(&client, &client.post(&format!("checks/{}/rerun", target.check)).call_for()?)
}

pub fn check_id(text: &str) -> Result<CheckId, &'static str> {
    text.rsplit('/').next().and_then(|id| id.parse().ok()).ok_or("this is not a check's id or link")
}
