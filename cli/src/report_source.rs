//! The report that a command acts on: a named check's, the last one's, or that of a check made now.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;

use crate::check::{Reuse, run_check};
use crate::recipe::RecipeArgs;
use crate::remote::{self, Connection};
use crate::remote_commands::check_id;
use crate::sandbox::SandboxOptions;

#[derive(Args)]
pub struct ReportSourceArgs {
    #[command(flatten)]
    pub recipe: RecipeArgs,
    /// Use this check instead of making one: its id or link on a server, or a file from `samebits check --json`
    #[arg(long, value_name = "ID|LINK|FILE")]
    pub check: Option<String>,
    #[command(flatten)]
    pub sandbox: SandboxOptions,
    #[command(flatten)]
    pub connection: Connection,
}

pub enum CheckRef {
    Saved(Box<Report>),
    OnServer(CheckId),
}

impl ReportSourceArgs {
    pub fn report(&self) -> Result<Report> {
        let report = match self.check.as_deref().map(CheckRef::named).transpose()? {
            None => return run_check(&self.recipe, &self.sandbox, Reuse::IfUnchanged),
            Some(CheckRef::Saved(report)) => *report,
            Some(CheckRef::OnServer(check)) => remote::follow(&self.connection.client()?, check, None)?,
        };
        let name = self.recipe.load()?.recipe.name;
        ensure!(report.project == name, "the check is of {}, but the recipe here is {name}", report.project);
        Ok(report)
    }
}

impl CheckRef {
    pub fn named(name: &str) -> Result<Self> {
        if Path::new(name).is_file() {
            return serde_json::from_slice(&fs::read(name)?)
                .map(Self::Saved)
                .with_context(|| format!("{name} is not a report"));
        }
        check_id(name).map(Self::OnServer).map_err(|_| anyhow!("{name} is neither a file nor a check's id or link"))
    }
}
