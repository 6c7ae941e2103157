//! Prints for people and for scripts. Reports go to standard output, and progress to standard error.

mod against;
pub mod differences;
mod lines;
mod package;
mod report;
mod steps;
mod study;

use std::fmt::Display;
use std::io::{self, Write};
use std::path::PathBuf;

use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use clap::Args;
use samebits_model::difference::Difference;
use samebits_model::package::Verification;
use samebits_model::report::Report;
use samebits_model::text::list;
use serde::Serialize;

pub use self::steps::write_fix;
use crate::export;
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
    /// Also write the report as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Also add the report to a Markdown file, such as a CI job's summary
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
}

impl Output {
    pub fn report(&self, report: &Report) -> Result<Status> {
        if self.json {
            print_json(report)?;
        } else {
            report::write(&mut anstream::stdout().lock(), report, self.verbose)?;
        }
        if let Some(file) = &self.junit {
            export::junit::write(file, report).with_context(|| format!("cannot write {}", file.display()))?;
        }
        if let Some(file) = &self.markdown {
            export::markdown::append(file, report).with_context(|| format!("cannot write {}", file.display()))?;
        }
        Ok(Status::of(report))
    }

    pub fn verification(&self, verification: &Verification) -> Result<Status> {
        if self.json {
            print_json(verification)?;
        } else {
            package::write_table(&mut anstream::stdout().lock(), verification, self.verbose)?;
        }
        Ok(Status::of_verification(verification))
    }

    pub fn writes_files(&self) -> bool {
        self.junit.is_some() || self.markdown.is_some()
    }
}

pub fn print_report(out: &mut impl Write, report: &Report) -> io::Result<()> {
    report::write(out, report, false)
}

/// Such as ", moved by time and timezone".
pub fn moved_by(root: &Difference) -> String {
    if root.factors.is_empty() { String::new() } else { format!(", moved by {}", list(&root.factors)) }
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
