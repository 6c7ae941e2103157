//! The report that a command acts on: an earlier check's, or that of a check made now.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Args;
use samebits_model::report::Report;

use crate::control::check_id;
use crate::recipe::Choice;
use crate::remote::{self, Connection};
use crate::work::SandboxOptions;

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

impl Finding {
    pub fn report(&self) -> Result<Report> {
        let report = match &self.check {
            None => return crate::check::inquire(&self.recipe, &self.sandbox),
            Some(file) if Path::new(file).is_file() => read(file)?,
            Some(name) => {
                let check = check_id(name).map_err(|_| anyhow!("{name} is neither a file nor a check's id or link"))?;
                remote::follow(&self.connection.client()?, check)?
            }
        };
        let name = self.recipe.load()?.recipe.name;
        ensure!(report.project == name, "the check is of {}, but the recipe here is {name}", report.project);
        Ok(report)
    }
}

pub fn read(file: &str) -> Result<Report> {
    serde_json::from_slice(&fs::read(file)?).with_context(|| format!("{file} is not a report"))
}
