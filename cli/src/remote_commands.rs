//! `samebits report`, `cancel` and `rerun`

use anyhow::Result;
use clap::Args;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;
use samebits_worker::client::Call;

use crate::remote::{self, Connection};
use crate::report_source::CheckRef;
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
pub struct RerunOptions {
    #[command(flatten)]
    wait_args: WaitArgs,
    #[command(flatten)]
    target: CancelOptions,
}

#[derive(Args)]
pub struct ReportOptions {
    /// The check's id or link, or a file from `samebits check --json`
    check: String,
    #[command(flatten)]
    wait_args: WaitArgs,
    #[command(flatten)]
    connection: Connection,
}

pub fn report(ReportOptions { check, wait_args, connection }: &ReportOptions) -> Result<Status> {
    let check = match CheckRef::named(check)? {
        CheckRef::Saved(report) => return wait_args.output.report(&report),
        CheckRef::OnServer(check) => check,
    };
    let client = connection.client()?;
    let report = if wait_args.wait {
        remote::follow(&client, check, wait_args.timeout)?
    } else {
        client.get(&format!("checks/{check}")).call_for()?
    };
    wait_args.output.report(&report)
}

pub fn cancel(CancelOptions { check, connection }: &CancelOptions) -> Result<()> {
    let report: Report = connection.client()?.post(&format!("checks/{check}/cancel")).call_for()?;
    print_line(report.summary)
}

pub fn rerun(RerunOptions { wait_args, target }: &RerunOptions) -> Result<Status> {
    wait_args.check()?;
    let client = target.connection.client()?;
    wait_args.conclude(&client, &client.post(&format!("checks/{}/rerun", target.check)).call_for()?)
}

pub fn check_id(text: &str) -> Result<CheckId, &'static str> {
    text.rsplit('/').next().and_then(|id| id.parse().ok()).ok_or("this is not a check's id or link")
}
