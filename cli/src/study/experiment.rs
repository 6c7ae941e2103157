//! `samebits experiment`

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use samebits_model::limits;
use samebits_model::study::{Arm, Experiment, Study};
use samebits_model::text::clip;

use super::Subject;
use crate::status::Status;

#[derive(Args)]
#[command(after_help = "Exit status: 0 an arm is a cure, 1 none is, 2 our trouble or wrong usage, \
                        3 the control or every other arm failed, 4 inconclusive.")]
pub struct Options {
    /// An arm with this variable set
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    env: Vec<(String, String)>,
    /// An arm with this command as its `build`
    #[arg(long, value_name = "COMMAND")]
    build: Vec<String>,
    /// An arm with this one of the recipe's toolchains; the control has the first
    #[arg(long, value_name = "NAME")]
    toolchain: Vec<String>,
    /// An arm at this commit
    #[arg(long, value_name = "REV")]
    rev: Vec<String>,
    /// An arm with this patch applied
    #[arg(long, value_name = "FILE")]
    patch: Vec<PathBuf>,
    /// Arms that change several things at once, as a JSON list
    #[arg(long, value_name = "FILE")]
    arms: Option<PathBuf>,
    /// Find the smallest set of these flags whose removal or addition cures the build
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    flags: Option<String>,
    /// The variable that takes an added flag
    #[arg(long, value_name = "NAME", default_value_t = Experiment::default_variable(), requires = "flags")]
    variable: String,
    /// Build each arm this often
    #[arg(long, value_name = "N", default_value_t = Experiment::default_runs())]
    runs: u32,
    #[command(flatten)]
    subject: Subject,
}

pub fn run(options: Options) -> Result<Status> {
    let named = |name: &str| {
        let name = name.replace(char::is_control, " ");
        Arm { name: clip(name.trim(), limits::NAME_CHARACTERS), ..Arm::default() }
    };
    let read = |file: &PathBuf| fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()));
    let mut arms = Vec::new();
    for (name, value) in options.env {
        let arm = named(&format!("{name}={value}"));
        arms.push(Arm { env: [(name, value)].into(), ..arm });
    }
    arms.extend(options.build.iter().map(|build| Arm { build: Some(build.clone()), ..named(build) }));
    arms.extend(options.toolchain.iter().map(|name| Arm { toolchain: Some(name.clone()), ..named(name) }));
    arms.extend(options.rev.iter().map(|rev| Arm { rev: Some(rev.clone()), ..named(rev) }));
    for file in &options.patch {
        arms.push(Arm { patch: Some(read(file)?), ..named(&file.to_string_lossy()) });
    }
    if let Some(file) = &options.arms {
        let listed: Result<Vec<Arm>, _> = serde_json::from_str(read(file)?.trim_start_matches('\u{feff}'));
        arms.extend(listed.with_context(|| format!("{} is not a list of arms", file.display()))?);
    }
    let advice = "give an arm with --env, --build, --toolchain, --rev, --patch or --arms, or a list of --flags";
    ensure!(!arms.is_empty() || options.flags.is_some(), advice);
    let flags = options.flags.iter().flat_map(|flags| flags.split_whitespace()).map(String::from).collect();
    let experiment = Experiment { arms, flags, variable: options.variable, runs: options.runs };
    options.subject.study(Study { experiment: Some(experiment), bisection: None, repository: None })
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}
