//! Prints for people and for scripts. Reports go to standard output, and progress to standard error.

pub mod differences;
mod report;

use std::fmt::Display;
use std::io::{self, Write};

use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::Args;
use samebits_model::report::Report;
use serde::Serialize;

use crate::status::Status;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const RED: Style = AnsiColor::Red.on_default();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();

#[derive(Args)]
pub struct Output {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Show every difference, section, factor and run
    #[arg(long, short)]
    verbose: bool,
}

impl Output {
    pub fn report(&self, report: &Report) -> Result<Status> {
        if self.json {
            print_json(report)?;
        } else {
            report::write(&mut anstream::stdout().lock(), report, self.verbose)?;
        }
        Ok(Status::of(report))
    }
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    print_line(serde_json::to_string_pretty(value)?)
}

pub fn print_line(line: impl Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{line}")?)
}

pub fn progress(line: impl Display) {
    // Nobody may be listening, and that must not end a check.
    let _ = writeln!(anstream::stderr(), "{DIM}· {line}{DIM:#}");
}
