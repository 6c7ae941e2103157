//! `samebits submit`

use anyhow::Result;
use clap::Args;
use samebits_model::api::Accepted;
use samebits_model::recipe::Timeout;
use samebits_model::report::Report;
use samebits_worker::client::{Call, Client};

use crate::recipe;
use crate::remote::{self, Connection};
use crate::status::Status;
use crate::terminal::{Output, print_json, print_line, progress};

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    recipe: recipe::RecipeArgs,
    /// The branch or ref that is being checked, so that each has its own history of alerts
    #[arg(long, env = "SAMEBITS_REF", value_name = "REF")]
    r#ref: Option<String>,
    #[command(flatten)]
    wait_args: WaitArgs,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
pub struct WaitArgs {
    /// Wait for the check to end, print its report, and exit by its verdict
    #[arg(long)]
    pub wait: bool,
    /// Stop waiting after this long, such as 45m, and exit 2. The check goes on
    #[arg(long, value_name = "TIME", value_parser = remote::duration, requires = "wait")]
    pub timeout: Option<Timeout>,
    #[command(flatten)]
    pub output: Output,
}

pub fn run(options: &Options) -> Result<Status> {
    options.wait_args.check()?;
    let (loaded, client) = (options.recipe.load()?, options.connection.client()?);
    let accepted = submit(&client, loaded.clone(), options.r#ref.as_deref())?;
    options.wait_args.conclude_with(&client, &accepted, |report| loaded.explain_failure(report))
}

pub fn submit(client: &Client, loaded: recipe::Loaded, full_ref: Option<&str>) -> Result<Accepted> {
    let recipe = loaded.with_uploads(&std::env::temp_dir(), |archive| remote::upload(client, archive))?;
    Ok(client.post("checks").query(&[("ref", full_ref)]).json(&recipe).call_for()?)
}

impl WaitArgs {
    pub fn check(&self) -> Result<()> {
        anyhow::ensure!(self.wait || !self.output.writes_files(), "--junit and --markdown need --wait");
        Ok(())
    }

    pub fn conclude(&self, client: &Client, accepted: &Accepted) -> Result<Status> {
        self.conclude_with(client, accepted, Ok)
    }

    fn conclude_with(
        &self,
        client: &Client,
        accepted: &Accepted,
        amend: impl FnOnce(Report) -> Result<Report>,
    ) -> Result<Status> {
        if self.wait {
            progress(&accepted.url);
            return self.output.report(&amend(remote::follow(client, accepted.id, self.timeout)?)?);
        }
        if self.output.json { print_json(accepted) } else { print_line(&accepted.url) }.map(|()| Status::Same)
    }
}
