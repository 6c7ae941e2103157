//! `samebits reproducer`: one origin, cut out of its build.
//!
//! The folder holds the step's `inputs`, its command as `step.sh`, the two plans, and `still-differs`, which has this
//! program run the step under them. With `--reduce`, a second such folder lies in the first.

mod case;
mod export;
mod reduce;
mod simplify;
mod trial;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use samebits_executor::subprocess::read_trace;
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::plan::{FIRST_STRESS_ROUND, Plan};
use samebits_model::report::Report;
use samebits_model::seeds::SEEDED_FACTORS;
use samebits_model::step::Step;
use samebits_model::task::{Outcome, Tracing, Work};

use self::case::{Case, Manifest, Side, TEST};
use self::export::Exported;
use self::trial::{MOST_TRIES, Trial};
use crate::local::LocalRunner;
use crate::replay_input;
use crate::report_source::ReportSourceArgs;
use crate::status::Status;
use crate::terminal::{print_line, progress};

/// For a step that differs only now and then.
const TRIES_BY_CHANCE: u32 = 20;
const TRIED_INPUTS: usize = 5;

#[derive(Args)]
pub struct Options {
    /// The new folder to write
    #[arg(long, value_name = "DIR", required_unless_present = "test")]
    out: Option<PathBuf>,
    /// Which of the report's steps, from 1
    #[arg(long, value_name = "N", default_value_t = 1)]
    step: usize,
    /// Also cut the step's input down, with llvm-reduce or cvise
    #[arg(long, conflicts_with = "test")]
    reduce: bool,
    /// Run the reproducer in this folder; exit 0 if its outputs still differ, and 1 if not
    #[arg(long, value_name = "DIR", conflicts_with = "out")]
    test: Option<PathBuf>,
    /// With --test, use this file in place of the main input
    #[arg(long, value_name = "FILE", requires = "test")]
    input: Option<PathBuf>,
    #[command(flatten)]
    report_source: ReportSourceArgs,
}

pub fn run(options: &Options) -> Result<Status> {
    if let Some(folder) = &options.test {
        return Ok(if test(options, folder)? { Status::Same } else { Status::Different });
    }
    let out = options.out.as_deref().context("name a folder with --out")?;
    ensure!(out.symlink_metadata().is_err(), "{} already exists", out.display());
    let report = options.report_source.report()?;
    ensure!(!report.steps.is_empty(), "the check names no step. {}", report.summary);
    let step = options.step.checked_sub(1).and_then(|index| report.steps.get(index));
    let step =
        step.with_context(|| format!("there is no step {}; the last is step {}", options.step, report.steps.len()))?;

    let runner = LocalRunner::open(&options.report_source.sandbox)?;
    let (mut case, exported) = write(&runner, &options.report_source, &report, step, out)?;
    let differs = find_seeds(&runner, &mut case, step)? || Trial::new(&runner, &mut case, None)?.differs()?;
    if differs {
        choose_input(&runner, &mut case, &exported.inputs)?;
    }
    let words = options.report_source.sandbox.exposing_words()?;
    case.save()?;
    case.write_test(&words)?;
    let program = &step.invocation.program;
    if !differs {
        let why = step.fed_by.first().map(|feeder| format!("; its difference comes from `{}`", feeder.command_line()));
        let why = why.unwrap_or_default();
        print_line(format_args!("{} is written, but {program} alone does not differ here{why}.", out.display()))?;
        return Ok(Status::Inconclusive);
    }
    print_line(format_args!("{} exits 0 while the output of {program} still varies.", out.join(TEST).display()))?;
    if case.manifest.input.is_none() {
        print_line("It has no input to reduce: none is needed for the fault to show.")?;
        return Ok(if options.reduce { Status::Inconclusive } else { Status::Same });
    }
    if options.reduce {
        reduce::reduce(&runner, &mut case, &exported, step, &words)?;
    }
    Ok(Status::Same)
}

fn test(options: &Options, folder: &Path) -> Result<bool> {
    let read = |file: &PathBuf| fs::read(file).with_context(|| format!("cannot read {}", file.display()));
    let (mut case, candidate) = (Case::open(folder)?, options.input.as_ref().map(read).transpose()?);
    let candidate = candidate.as_deref().map(reduce::without_module_id);
    // Only a reduction makes this folder, since the tool may change between other tests.
    let verdict = folder.join(reduce::VERDICTS).join(Digest::of(candidate.unwrap_or_default()).to_string());
    if let Ok(known) = fs::read(&verdict) {
        return Ok(known == [1]);
    }
    let differs = Trial::new(&LocalRunner::open(&options.report_source.sandbox)?, &mut case, candidate)?.differs()?;
    // A test must work in a folder that it cannot write to.
    let _ = fs::write(verdict, [u8::from(differs)]);
    if differs && !case.manifest.rounds.is_empty() {
        let _ = case.save();
    }
    Ok(differs)
}

/// Where chance moves the step, one sandbox can try many seeds. Addresses alone come first, since plain runs vary those too.
fn find_seeds(runner: &LocalRunner, case: &mut Case, step: &Step) -> Result<bool> {
    let (blamed, original) = (BTreeSet::from_iter(step.factors.iter().copied()), case.manifest.clone());
    if blamed.is_empty() || !blamed.is_subset(&SEEDED_FACTORS.into()) || blamed.contains(&Factor::Scheduling) {
        return Ok(false);
    }
    let addresses = BTreeSet::from([Factor::Aslr]);
    let choices =
        if blamed.contains(&Factor::Random) { vec![blamed] } else { vec![addresses.clone(), &addresses | &blamed] };
    for varied in choices {
        let manifest = &mut case.manifest;
        manifest.sides[1].plan = Plan { varied, round: FIRST_STRESS_ROUND, ..manifest.sides[0].plan.clone() };
        (manifest.rounds, manifest.tries) = (vec![FIRST_STRESS_ROUND], MOST_TRIES);
        let mut trial = Trial::new(runner, case, None)?;
        // A step that adds to its own output differs from its first run whatever the seed.
        if trial.first_differing(&[FIRST_STRESS_ROUND; 2])?.is_none() && trial.differs()? {
            return Ok(true);
        }
    }
    case.manifest = original;
    Ok(false)
}

/// The first input without which the fault does not show. A test that passes on an empty file would reduce it to nothing.
fn choose_input(runner: &LocalRunner, case: &mut Case, inputs: &[String]) -> Result<()> {
    for input in inputs.iter().take(TRIED_INPUTS) {
        progress(format_args!("see that the test fails on an empty {input}"));
        case.manifest.input = Some(input.clone());
        if !Trial::new(runner, case, Some(b""))?.differs()? {
            return Ok(());
        }
    }
    case.manifest.input = None;
    Ok(())
}

/// No report holds the files that steps read, so the held run is made once more, keeping them all.
fn write(
    runner: &LocalRunner,
    report_source: &ReportSourceArgs,
    report: &Report,
    step: &Step,
    out: &Path,
) -> Result<(Case, Exported)> {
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

    let exported = export::write(&trace, step, &runner.store, out)?;
    let is_steady = report.rates.iter().all(|rate| rate.differing == rate.runs) && !varied.varied.is_empty();
    let tries = if is_steady && !varied.varied.contains(&Factor::Aslr) { 1 } else { TRIES_BY_CHANCE };
    let sides = [&held.plan, varied].map(|plan| Side { plan: plan.clone(), env: env.clone() });
    let manifest = Manifest { input: None, tries, rounds: Vec::new(), timeout, image: held.image.clone(), sides };
    Ok((Case { folder: out.into(), manifest }, exported))
}
