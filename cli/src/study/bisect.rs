//! `samebits bisect`

use anyhow::Result;
use clap::Args;
use samebits_model::study::{Bisection, Study};

use super::Subject;
use crate::status::Status;

#[derive(Args)]
#[command(after_help = "Exit status: 0 the bad end is good, 1 a commit was found, 2 our trouble or wrong usage, \
                        3 the range or an end is broken, 4 inconclusive, or the good end is bad.")]
pub struct Options {
    /// A commit that reproduces
    good: String,
    /// A later one that does not
    bad: String,
    /// Find the first commit that changed this artifact instead; a glob
    #[arg(long, value_name = "ARTIFACT")]
    changed: Option<String>,
    /// The rarest fault to look for at the bad end, as a share of builds
    #[arg(long, value_name = "SHARE", default_value_t = Bisection::default_rate())]
    rate: f64,
    /// How sure the answer must be
    #[arg(long, value_name = "SHARE", default_value_t = Bisection::default_confidence())]
    confidence: f64,
    /// Build with this one of the recipe's toolchains, not the first
    #[arg(long, value_name = "NAME")]
    toolchain: Option<String>,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(Options { good, bad, changed, rate, confidence, toolchain, subject }: Options) -> Result<Status> {
    let bisection = Bisection { good, bad, changed, rate, confidence, toolchain };
    subject.study(Study { experiment: None, bisection: Some(bisection), repository: None })
}
