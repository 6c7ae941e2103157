//! The report that a command acts on: an earlier check's, or that of a check made now.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use samebits_model::ids::CheckId;
use samebits_model::report::Report;

use crate::control::check_id;
use crate::recipe::Choice;
use crate::remote::{self, Connection};
use crate::sandbox::SandboxOptions;

#[derive(Args)]
pub struct Finding {
    #[command(flatten)]
    pub recipe: Choice,
    /// Use this check instead of making one: its id or link on a server, or a file from `samebits check --json`
    #[arg(long, value_name = "ID|LINK|FILE")]
    pub check: Option<String>,
    #[command(flatten)]
    pub sandbox: SandboxOptions,
    #[command(flatten)]
    pub connection: Connection,
}

pub enum Earlier {
    Saved(Box<Report>),
    OnServer(CheckId),
}

impl Finding {
    pub fn report(&self) -> Result<Report> {
        let report = match self.check.as_deref().map(Earlier::named).transpose()? {
            None => return crate::check::inquire(&self.recipe, &self.sandbox),
            Some(Earlier::Saved(report)) => *report,
            Some(Earlier::OnServer(check)) => remote::follow(&self.connection.client()?, check)?,
        };
        let name = self.recipe.load()?.recipe.name;
        ensure!(report.project == name, "the check is of {}, but the recipe here is {name}", report.project);
        Ok(report)
    }
}

impl Earlier {
    pub fn named(name: &str) -> Result<Self> {
        if Path::new(name).is_file() {
            return serde_json::from_slice(&fs::read(name)?)
                .map(Self::Saved)
                .with_context(|| format!("{name} is not a report"));
        }
        check_id(name).map(Self::OnServer).map_err(|_| anyhow!("{name} is neither a file nor a check's id or link"))
    }
}
