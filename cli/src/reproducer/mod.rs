//! `samebits reproducer`: one origin, cut out of its build.
//!
//! The folder holds the step's `inputs`, its command as `step.sh`, the two plans, and `still-differs`, which has this
//! program run the step under each plan.

mod export;
mod trial;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use samebits_executor::subprocess::read_trace;
use samebits_model::factor::Factor;
use samebits_model::image::Image;
use samebits_model::plan::Plan;
use samebits_model::recipe::{Timeout, Variables};
use samebits_model::report::Report;
use samebits_model::step::Step;
use samebits_model::task::{Outcome, Tracing, Work};
use serde::{Deserialize, Serialize};

use crate::local::LocalRunner;
use crate::report_source::ReportSourceArgs;
use crate::status::Status;
use crate::terminal::{print_line, progress};
use crate::{replay_input, shell};

const MANIFEST: &str = "plans.json";
const INPUTS: &str = "inputs";
const STEP: &str = "step.sh";
const OUTPUT: &str = ".samebits-output";
const TEST: &str = "still-differs";
/// For a step that differs only now and then.
const TRIES_BY_CHANCE: u32 = 20;

#[derive(Args)]
pub struct Options {
    /// The new folder to write
    #[arg(long, value_name = "DIR", required_unless_present = "test")]
    out: Option<PathBuf>,
    /// Which of the report's steps, from 1
    #[arg(long, value_name = "N", default_value_t = 1)]
    step: usize,
    /// Run the reproducer in this folder; exit 0 if its outputs still differ, and 1 if not
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    test: Option<PathBuf>,
    /// With --test, use this file in place of the main input
    #[arg(long, value_name = "FILE", requires = "test")]
    input: Option<PathBuf>,
    #[command(flatten)]
    report_source: ReportSourceArgs,
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The file in `inputs` that a reducer's candidate stands in for.
    input: Option<String>,
    /// How often to try the second plan before calling the outputs equal.
    tries: u32,
    timeout: Timeout,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    image: Option<Image>,
    sides: [Side; 2],
}

#[derive(Serialize, Deserialize)]
struct Side {
    plan: Plan,
    env: Variables,
}

pub fn run(options: &Options) -> Result<Status> {
    if let Some(folder) = &options.test {
        let differs =
            trial::differs(&LocalRunner::open(&options.report_source.sandbox)?, folder, options.input.as_deref())?;
        return Ok(if differs { Status::Same } else { Status::Different });
    }
    let out = options.out.as_deref().context("name a folder with --out")?;
    ensure!(out.symlink_metadata().is_err(), "{} already exists", out.display());
    let report = options.report_source.report()?;
    ensure!(!report.steps.is_empty(), "the check names no step. {}", report.summary);
    let step = options.step.checked_sub(1).and_then(|index| report.steps.get(index));
    let step =
        step.with_context(|| format!("there is no step {}; the last is step {}", options.step, report.steps.len()))?;

    let runner = LocalRunner::open(&options.report_source.sandbox)?;
    write(&runner, &options.report_source, &report, step, out)?;
    let program = &step.invocation.program;
    if trial::differs(&runner, out, None)? {
        print_line(format_args!(
            "{} exits 0 while {program} alone still differs under the two plans.",
            out.join(TEST).display()
        ))?;
        return Ok(Status::Same);
    }
    let why = match step.fed_by.first() {
        Some(feeder) => format!("; its difference comes from `{}`", feeder.command_line()),
        None => String::new(),
    };
    print_line(format_args!("{} is written, but {program} alone does not differ here{why}.", out.display()))?;
    Ok(Status::Inconclusive)
}

/// No report holds the files that steps read, so the held run is made once more, keeping them all.
fn write(
    runner: &LocalRunner,
    report_source: &ReportSourceArgs,
    report: &Report,
    step: &Step,
    out: &Path,
) -> Result<()> {
    let lacking = "the report lacks the step's runs";
    let held = report.runs.iter().find(|run| step.runs.first() == Some(&run.id)).context(lacking)?;
    let of_runs = report.runs.iter().map(|run| (run.id, &run.toolchain, &run.plan));
    let mut plans = of_runs.chain(report.step_runs.iter().map(|run| (run.id, &run.toolchain, &run.plan)));
    let (_, toolchain, varied) = plans.find(|(id, ..)| step.runs.get(1) == Some(id)).context(lacking)?;
    ensure!(held.toolchain == *toolchain, "this step differs between toolchains, and not under two plans");
    let mut work = match report_source.check.as_deref().filter(|check| !Path::new(check).is_file()) {
        Some(_) => replay_input::from_server(runner, &report_source.connection.client()?, report, held)?,
        None => replay_input::from_recipe(runner, &report_source.recipe, report, held)?,
    };
    let Work::Build { script, .. } = &mut work else { bail!("that task is not a run") };
    script.tracing = Tracing::Contents;
    let (env, timeout) = (script.env.clone(), script.timeout);
    progress("build once more, keeping what each step reads");
    let result = runner.perform(&work)?;
    if let Outcome::Failed(failure) = &result.outcome {
        bail!("on this machine {failure}:\n{}", result.log_tail);
    }
    let trace =
        read_trace(&runner.store.path(result.trace.context("this machine cannot trace; see `samebits doctor`")?))?;

    let input = export::write(&trace, step, &runner.store, out)?;
    let is_steady = report.rates.iter().all(|rate| rate.differing == rate.runs) && !varied.varied.is_empty();
    let tries = if is_steady && !varied.varied.contains(&Factor::Aslr) { 1 } else { TRIES_BY_CHANCE };
    let sides = [&held.plan, varied].map(|plan| Side { plan: plan.clone(), env: env.clone() });
    fs::write(
        out.join(MANIFEST),
        serde_json::to_string_pretty(&Manifest {
            input: input.clone(),
            tries,
            timeout,
            image: held.image.clone(),
            sides,
        })?,
    )?;
    fs::write(out.join(TEST), test_script(input.as_deref())?)?;
    Ok(fs::set_permissions(out.join(TEST), fs::Permissions::from_mode(0o755))?)
}

/// llvm-reduce passes its candidate as an argument. cvise leaves it in the working folder, under the input's own name.
fn test_script(input: Option<&str>) -> Result<String> {
    let program = shell::word(&std::env::current_exe()?.to_string_lossy());
    let name = shell::quoted(input.and_then(|input| input.rsplit('/').next()).unwrap_or_default());
    Ok(format!(
        r#"#!/bin/sh
# {TEST} [FILE]: exits 0 while the step's outputs differ under the two plans.
# FILE, or else a file of the input's name in the working folder, stands in for the input.
samebits=${{SAMEBITS:-{program}}}
[ $# -gt 0 ] || [ ! -f {name} ] || set -- {name}
exec "$samebits" reproducer --test "$(dirname "$(realpath "$0")")" ${{1:+--input "$1"}}
"#
    ))
}
